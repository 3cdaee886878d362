# shellcheck shell=bash
# Toolchains that Debian and Ubuntu ship too old. Each ensure_* does nothing if a fit one is there, and otherwise
# installs one into the cache: from conda-forge where micromamba exists, else from the toolchain's makers.

RUST_VERSION=$(sed -n 's/^rust-version = "\(.*\)"/\1.0/p' Cargo.toml)
GO_VERSION=1.25.0
OLDEST_NODE=20.19.0
NODE_VERSION=22.20.0
PYTHON_VERSION=3.13
OPENSEARCH_VERSION=3.5.0

# ensure_rust at_least|same_release: lints differ between releases, so linting needs exactly ours.
ensure_rust() {
    local found
    found=$(rustc --version 2>/dev/null | cut -d' ' -f2) || true
    if "$1" "$found" "$RUST_VERSION" && have cargo; then
        [[ $1 == at_least ]] && return
        cargo clippy --version &>/dev/null && cargo fmt --version &>/dev/null && return
    fi
    install_rust "$MARGAY_CACHE/rust"
}

# The standard library's source lets cargo build it for FreeBSD.
ensure_freebsd_rust() {
    local prefix=$MARGAY_CACHE/freebsd/rust
    [[ -d $prefix/lib/rustlib/src ]] && same_release "$("$prefix/bin/rustc" --version | cut -d' ' -f2)" "$RUST_VERSION" && return
    install_rust "$prefix" rust-src
}

ensure_go() {
    at_least "$(go env GOVERSION 2>/dev/null | sed 's/^go//')" "$GO_VERSION" && return
    local prefix=$MARGAY_CACHE/go
    say "Installing Go into $prefix"
    rm -rf "$prefix"
    if have micromamba; then
        from_conda_forge "$prefix" "go-nocgo>=$GO_VERSION"
    else
        download "https://go.dev/dl/go$GO_VERSION.linux-$(dpkg --print-architecture).tar.gz" "$SCRATCH/go.tar.gz"
        tar -xzf "$SCRATCH/go.tar.gz" -C "$SCRATCH"
        mv "$SCRATCH/go" "$prefix"
    fi
}

ensure_node() {
    at_least "$(node --version 2>/dev/null | sed 's/^v//')" "$OLDEST_NODE" && have npm && return
    local prefix=$MARGAY_CACHE/node
    say "Installing Node into $prefix"
    rm -rf "$prefix"
    if have micromamba; then
        from_conda_forge "$prefix" "nodejs=${NODE_VERSION%%.*}"
    else
        local release
        release=node-v$NODE_VERSION-linux-$(archive_architecture)
        download "https://nodejs.org/dist/v$NODE_VERSION/$release.tar.gz" "$SCRATCH/node.tar.gz"
        tar -xzf "$SCRATCH/node.tar.gz" -C "$SCRATCH"
        mv "$SCRATCH/$release" "$prefix"
    fi
    hash -r
}

# Either way, the server is in libexec/opensearch and its Java is bin/java.
ensure_opensearch() {
    local prefix=$MARGAY_CACHE/opensearch
    compgen -G "$prefix/libexec/opensearch/lib/opensearch-$OPENSEARCH_VERSION*.jar" >/dev/null && [[ -x $prefix/bin/java ]] && return
    say "Installing OpenSearch $OPENSEARCH_VERSION into $prefix"
    rm -rf "$prefix"
    if have micromamba; then
        from_conda_forge "$prefix" "opensearch=$OPENSEARCH_VERSION"
    else
        local archive
        archive=opensearch-min-$OPENSEARCH_VERSION-linux-$(archive_architecture).tar.gz
        download "https://artifacts.opensearch.org/releases/core/opensearch/$OPENSEARCH_VERSION/$archive" "$SCRATCH/$archive"
        tar -xzf "$SCRATCH/$archive" -C "$SCRATCH"
        mkdir -p "$prefix/bin" "$prefix/libexec"
        mv "$SCRATCH/opensearch-$OPENSEARCH_VERSION" "$prefix/libexec/opensearch"
        ln -s ../libexec/opensearch/jdk/bin/java "$prefix/bin/java"
    fi
}

# The broker's jars are org.apache.kafka:kafka_2.13, what it needs to run, and slf4j-simple.
ensure_kafka() {
    local prefix=$MARGAY_CACHE/kafka pins=$PWD/build/kafka-broker/jars.sha256 central path transfers=()
    cmp -s "$pins" "$prefix/installed.txt" && return
    say "Installing Kafka into $prefix"
    central=$("$MARGAY_CACHE/venv/bin/python" build/kafka-broker/maven_central.py)
    while read -r _ path; do
        transfers+=(--output "$SCRATCH/kafka/$path" "$central/$path")
    done <"$pins"
    # A mirror may be plain HTTP. The checksums vouch for the files.
    curl --fail --silent --show-error --location --retry 3 --netrc-optional --create-dirs --fail-early "${transfers[@]}"
    (cd "$SCRATCH/kafka" && sha256sum --check --quiet --strict "$pins") || die "Kafka's jars differ from $pins"
    rm -rf "$prefix"
    mkdir "$prefix"
    find "$SCRATCH/kafka" -name '*.jar' -exec mv -t "$prefix" {} +
    cp "$pins" "$prefix/installed.txt"
}

# ensure_venv FOLDER LOCK_FILE
ensure_venv() {
    local venv=$1 lock=$2
    cmp -s "$lock" "$venv/installed.txt" && [[ -x $venv/bin/python ]] && return
    if ! "$venv/bin/python" -m pip --version &>/dev/null; then
        find_python >/dev/null || install_python
        "$(find_python)" -m venv --clear "$venv"
    fi
    say "Installing the Python packages of $lock into $venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$lock"
    cp "$lock" "$venv/installed.txt"
}

# ensure_npm NAME: the packages that build/NAME locks
ensure_npm() {
    local prefix=$MARGAY_CACHE/$1
    cmp -s "build/$1/package-lock.json" "$prefix/installed.json" && return
    say "Installing $1 into $prefix"
    mkdir -p "$prefix"
    cp "build/$1"/package*.json "$prefix"
    (cd "$prefix" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
    cp "build/$1/package-lock.json" "$prefix/installed.json"
}

# These go into the checkout, where the bundler and editors look for them.
ensure_console_packages() {
    local console=src/webui
    cmp -s $console/package-lock.json $console/node_modules/installed.json && return
    say "Installing the console's packages into $console/node_modules"
    (cd $console && npm ci --include=dev --ignore-scripts --loglevel=error)
    cp $console/package-lock.json $console/node_modules/installed.json
}

# install_rust PREFIX [COMPONENT]
install_rust() {
    local prefix=$1 component=${2-}
    say "Installing Rust $RUST_VERSION${component:+ with $component} into $prefix"
    rm -rf "$prefix"
    mkdir -p "${prefix%/*}"
    if have micromamba; then
        from_conda_forge "$prefix" "rust=$RUST_VERSION" ${component:+"$component=$RUST_VERSION"}
    else
        local private=(env "RUSTUP_HOME=$MARGAY_CACHE/rustup" "CARGO_HOME=$MARGAY_CACHE/rustup" RUSTUP_INIT_SKIP_PATH_CHECK=yes)
        download https://sh.rustup.rs "$SCRATCH/rustup.sh"
        "${private[@]}" sh "$SCRATCH/rustup.sh" -y --quiet --no-modify-path --profile minimal \
            --default-toolchain "$RUST_VERSION" --component "clippy,rustfmt${component:+,$component}"
        ln -s "$("${private[@]}" "$MARGAY_CACHE/rustup/bin/rustc" "+$RUST_VERSION" --print sysroot)" "$prefix"
    fi
    hash -r
}

find_python() {
    local python candidates=("$MARGAY_CACHE"/python/{,*/}bin/python"$PYTHON_VERSION" "python$PYTHON_VERSION")
    # pyenv builds without profile-guided optimisation, so conda-forge's is a quarter faster.
    have micromamba || candidates+=("${PYENV_ROOT:-$HOME/.pyenv}/versions/$PYTHON_VERSION".*/bin/python)
    for python in "${candidates[@]}"; do
        if "$python" -c 'import ensurepip, ssl' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    return 1
}

install_python() {
    local prefix=$MARGAY_CACHE/python
    if have micromamba; then
        say "Installing Python $PYTHON_VERSION into $prefix"
        from_conda_forge "$prefix" "python=$PYTHON_VERSION"
        return
    fi
    apt_install python3-venv
    find_python >/dev/null && return
    say "Installing Python $PYTHON_VERSION into $prefix"
    /usr/bin/python3 -m venv "$SCRATCH/uv"
    "$SCRATCH/uv/bin/pip" install --quiet uv
    "$SCRATCH/uv/bin/uv" python install --no-bin --install-dir "$prefix" "$PYTHON_VERSION"
}

from_conda_forge() {
    micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

# As the archives of Node and OpenSearch name it.
archive_architecture() { dpkg --print-architecture | sed s/amd64/x64/; }

download() { curl --proto '=https' --fail --silent --show-error --location --retry 3 --output "$2" "$1"; }

at_least() { [[ -n $1 ]] && printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet; }

same_release() { [[ ${1%.*} == "${2%.*}" ]]; }
