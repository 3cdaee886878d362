# shellcheck shell=sh
# Shared by the scripts in this folder. They are POSIX shell, because FreeBSD has no bash.

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'image-freebsd: %s\n' "$*" >&2
    exit 1
}
