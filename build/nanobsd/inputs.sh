# shellcheck shell=sh disable=SC2154 # build.sh sets the MARGAY_ variables
# Fetches and builds what goes into the image. All of it is kept under $MARGAY_WORK.

# The programs and Python's extensions are built here, so they link against this host's libraries.
check_host() {
    [ "$(uname -s)" = FreeBSD ] || die "this needs FreeBSD $FREEBSD_RELEASE on amd64; on Linux, use make image-debian"
    case $(freebsd-version -u)/$(uname -m) in
    "$FREEBSD_RELEASE"-RELEASE*/amd64) ;;
    *) die "this needs FreeBSD $FREEBSD_RELEASE-RELEASE on amd64, not $(freebsd-version -u) on $(uname -m)" ;;
    esac
    [ "$(id -u)" = 0 ] || die "this needs root, for chroot and a memory disk"
}

choose_folders() {
    cache=${MARGAY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/margay}
    MARGAY_WORK=$cache/nanobsd/${FREEBSD_TAG##*/}
    # nanobsd passes many of its paths unquoted.
    case $MARGAY_CHECKOUT$MARGAY_WORK in *[!A-Za-z0-9_./+-]*)
        die "nanobsd needs plain paths, without blanks: move the checkout or set MARGAY_CACHE"
        ;;
    esac
    mkdir -p "$MARGAY_WORK"
}

# install_host_packages FURTHER_PACKAGES
install_host_packages() (
    missing=
    for package in $HOST_PACKAGES $1; do
        # git-lite conflicts with the full one.
        [ "$package" != git-lite ] || ! command -v git >/dev/null || continue
        pkg -N >/dev/null 2>&1 && pkg info --exists "$package" || missing="$missing $package"
    done
    [ -n "$missing" ] || return 0
    say "Installing with pkg:$missing"
    # shellcheck disable=SC2086 # a list
    ASSUME_ALWAYS_YES=yes pkg install $missing
)

fetch_source() {
    [ ! -d "$MARGAY_WORK/src" ] || return 0
    say "Fetching FreeBSD's $FREEBSD_TAG"
    rm -rf "$MARGAY_WORK/src.new"
    git clone --quiet --depth 1 --branch "$FREEBSD_TAG" "${FREEBSD_GIT:-https://git.freebsd.org/src.git}" \
        "$MARGAY_WORK/src.new"
    mv "$MARGAY_WORK/src.new" "$MARGAY_WORK/src"
}

build_programs() {
    say "Building the programs"
    CARGO_PROFILE_RELEASE_STRIP=debuginfo cargo build --locked --workspace --release --target-dir "$MARGAY_WORK/target"
}

build_console() {
    say "Building the console"
    [ -d src/webui/node_modules ] || npm --prefix src/webui ci --no-audit --no-fund
    npm --prefix src/webui run --silent build -- --logLevel warn
}

# The versions that the tests ran with, which no one state of the ports tree has. psycopg's compiled part has no wheel
# for FreeBSD, and its source goes by another name.
library_list() {
    sed -e '/^#/d' -e 's/^psycopg-binary==/psycopg-c==/' build/requirements-run.txt
}

# build_libraries FOLDER: pip compiles those that are not pure Python.
build_libraries() {
    [ ! -d "$1" ] || return 0
    say "Building the API's libraries"
    rm -rf "$1.new"
    library_list >"$MARGAY_WORK/requirements.txt"
    "$PYTHON" -m venv --clear "$MARGAY_WORK/pip"
    "$MARGAY_WORK/pip/bin/pip" install --quiet --no-deps --no-compile --target "$1.new" \
        --requirement "$MARGAY_WORK/requirements.txt"
    rm -rf "${1:?}.new/bin"
    mv "$1.new" "$1"
}
