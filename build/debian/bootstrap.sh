#!/usr/bin/env bash
# Writes a Debian root with the packages of packages.txt, as a tar archive on standard output. It needs root.
set -euo pipefail
source "$(dirname "$0")/../lib.sh"

SUITE=trixie

main() {
    local mirror security packages
    mirror=${DEBIAN_MIRROR:-$(host_source -updates http://deb.debian.org/debian)}
    security=${DEBIAN_SECURITY_MIRROR:-$(host_source -security http://deb.debian.org/debian-security)}
    packages=$(grep -v '^#' build/debian/packages.txt | paste -sd,)
    # The kernel and the boot loader are only unpacked: their scripts would make an initrd and look for an ESP.
    # shellcheck disable=SC2016 # mmdebstrap's shell expands the hooks
    as_root mmdebstrap --quiet --mode=root --variant=essential --format=tar --architectures=amd64 \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --include="$packages" \
        --aptopt="$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http::Proxy)" \
        --dpkgopt=force-unsafe-io \
        --essential-hook='mkdir -p "$1/etc/postgresql-common"
            echo "create_main_cluster = false" >"$1/etc/postgresql-common/createcluster.conf"' \
        --customize-hook='set -e; export APT_CONFIG=$MMDEBSTRAP_APT_CONFIG; cd "$1/tmp"
            kernel=$(apt-cache depends linux-image-amd64 | sed -n "s/^ *Depends: //p")
            apt-get -qq -o APT::Sandbox::User=root download $kernel systemd-boot-efi
            for deb in *.deb; do
                dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C "$1"
                dpkg-deb --show "$deb" >>"$1/packages.tsv"
            done
            chroot "$1" dpkg-query --show >>"$1/packages.tsv"' \
        "$SUITE" - "deb $mirror $SUITE main" "deb $mirror $SUITE-updates main" "deb $security $SUITE-security main"
}

# host_source SUITE_SUFFIX DEFAULT: where this machine's apt gets such a suite, if it runs Debian.
host_source() {
    local uri=
    if grep -qx ID=debian /etc/os-release; then
        # shellcheck disable=SC2016 # these are apt's own fields
        uri=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
            awk -v suite="$1\$" '$1 ~ suite && $2 == "main" && !seen++ { print $3 }')
    fi
    echo "${uri:-$2}"
}

main
