# shellcheck shell=bash
# The part of the root that is the same in every release: Debian, cut down, and the API's Python packages.

SITE_PACKAGES=usr/local/lib/python3.13/dist-packages

# Sets BASE to a cached folder with root/, initrd/, linux and systemd-boot.efi.
ensure_base() {
    local cache=$MARGAY_CACHE/image archive
    # A month's builds share their Debian packages; the next month's fetch the updates.
    archive=$cache/debian-$(date -u +%Y-%m)-$(digest_of build/debian/{bootstrap.sh,packages.txt}).tar
    if [[ ! -f $archive ]]; then
        say "Installing Debian into $archive"
        build/debian/bootstrap.sh >"$SCRATCH/debian.tar"
        rm -rf "$cache"/debian-*.tar "$cache"/base-*
        mv "$SCRATCH/debian.tar" "$archive"
    fi
    BASE=$cache/base-$(digest_of build/debian/{base.sh,initrd.sh,unwanted.txt,drivers.txt} build/requirements-run.txt)
    [[ ! -d $BASE ]] || return 0
    say "Preparing the base root in $BASE"
    make_base "$archive" "$SCRATCH/base"
    rm -rf "$cache"/base-*
    mv "$SCRATCH/base" "$BASE"
}

make_base() {
    local base=$2 root=$2/root
    mkdir -p "$root"
    # Without owners and set-user-id bits, which an appliance without logins has no use for.
    tar -xf "$1" -C "$root" --no-same-owner --no-same-permissions --exclude='./dev/*' --exclude='./usr/share/locale/*'
    chmod -R ug-s "$root"
    mv "$root"/boot/vmlinuz-* "$base/linux"
    mv "$root/usr/lib/systemd/boot/efi/systemd-bootx64.efi" "$base/systemd-boot.efi"
    keep_wanted_modules "$root"
    gather_initrd "$root" "$base/initrd"
    remove_unwanted "$root"
    check_libraries "$root" usr/sbin/{bird,birdc,keepalived} usr/bin/nsenter
    install_python_packages "$root"
}

# Unpacked, since the file system compresses them in a way that is faster to read.
keep_wanted_modules() {
    local root=$1 modules=("$1"/usr/lib/modules/*) patterns
    mapfile -t patterns < <(awk '/^[^#]/ { print $2 }' build/debian/drivers.txt)
    depmod --basedir "$root" "${modules[0]##*/}"
    (
        cd "${modules[0]}" || exit
        modules_matching modules.dep "${patterns[@]}" >"$SCRATCH/wanted"
        find kernel -type f | grep -vxFf "$SCRATCH/wanted" | xargs rm
        xargs -P "$(nproc)" -n 100 unxz <"$SCRATCH/wanted"
        find kernel -type d -empty -delete
    )
    depmod --basedir "$root" "${modules[0]##*/}"
}

# modules_matching MODULES.DEP PATTERN...: the paths of those modules, and of the ones that they need.
modules_matching() {
    grep -Ef <(printf '^kernel/%s\n' "${@:2}") "$1" | tr -d : | tr ' ' '\n' | sort -u
}

remove_unwanted() {
    local root=$1 entry list
    mv "$root/packages.tsv" "$root/usr/share/packages.tsv"
    while read -r entry; do
        if [[ $entry == /* ]]; then
            (cd "$root" && { compgen -G ".$entry" || true; } | xargs -rd '\n' rm -rf)
            continue
        fi
        for list in "$root"/var/lib/dpkg/info/$entry{,:amd64}.list; do
            [[ -f $list ]] || continue
            remove_files_of "$root" "$list"
            sed -i "/^$(basename "${list/:amd64/}" .list)[:[:space:]]/d" "$root/usr/share/packages.tsv"
        done
    done < <(grep '^[^#]' build/debian/unwanted.txt)
    find "$root/usr/share/doc" -type f ! -name copyright -delete
}

# check_libraries ROOT PROGRAM...: for programs that a lone box never runs, so that no boot shows what they lack.
check_libraries() {
    local libraries=$1/usr/lib/x86_64-linux-gnu program loaded
    for program in "${@:2}"; do
        # The loader fails, or falls back on this machine's own libraries.
        if ! loaded=$("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" --list "$1/$program") ||
            grep -F '=>' <<<"$loaded" | grep -vF "=> $libraries/" >&2; then
            die "the image lacks a library that $program needs"
        fi
    done
}

# remove_files_of ROOT DPKG_LIST
remove_files_of() {
    local path
    while read -r path; do
        [[ -d $1$path ]] || printf '%s\0' "$1$path"
    done <"$2" | xargs -r0 rm -f
}

install_python_packages() {
    local root=$1 platforms=(--platform=manylinux2014_x86_64 --platform=manylinux_2_{17..41}_x86_64)
    python -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-compile --no-deps \
        --only-binary=:all: "${platforms[@]}" --target "$root/$SITE_PACKAGES" --requirement build/requirements-run.txt
    rm -r "${root:?}/$SITE_PACKAGES/bin"
    compile_python "$root" usr/lib/python3.13 "$SITE_PACKAGES"
}

# compile_python ROOT FOLDER...: the root never changes, so Python need not compare these with their sources.
compile_python() {
    (cd "$1" && python -W ignore -m compileall -q -f -j 0 --invalidation-mode unchecked-hash -p / "${@:2}")
}

digest_of() { cat "$@" | sha256sum | cut -c-12; }
