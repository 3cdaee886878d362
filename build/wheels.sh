# shellcheck shell=bash
# The API's libraries, as the wheels that fit Debian 13.

# Sets WHEELS to a cached folder in which they are unpacked.
ensure_wheels() {
    local cache=$MARGAY_CACHE/wheels machine draft
    WHEELS=$cache/$(cat build/{wheels.sh,requirements-run.txt} | sha256sum | cut -c-12)
    [[ ! -d $WHEELS ]] || return 0
    say "Unpacking the API's libraries into $WHEELS"
    machine=$(uname -m)
    mkdir -p "$cache"
    draft=$(mktemp -d "$cache/draft.XXXXXX")
    python -m pip install --quiet --disable-pip-version-check --root-user-action=ignore --no-compile --no-deps \
        --only-binary=:all: --platform=manylinux{2014,_2_{17..41}}_"$machine" --target "$draft" \
        --requirement build/requirements-run.txt
    rm -r "${draft:?}/bin"
    # Another build may have been quicker.
    mv --no-target-directory "$draft" "$WHEELS" 2>/dev/null || rm -r "$draft"
}
