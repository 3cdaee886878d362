#!/usr/bin/env bash
# Installs what a job needs and is missing, saying so first.
# Usage: setup.sh build|console|run|demo|lint|test|bench|freebsd|image|install|qemu|kafka|python ...
set -euo pipefail
source "$(dirname "$0")/lib.sh"
source build/toolchains.sh

# Each entry is PROBE:PACKAGE; see is_present.
DOWNLOAD_PACKAGES=(curl:curl /etc/ssl/certs/ca-certificates.crt:ca-certificates)
BUILD_PACKAGES=(cc:gcc /usr/include/stdio.h:libc6-dev perl-modules:perl "${DOWNLOAD_PACKAGES[@]}")
RUN_PACKAGES=(nginx:nginx postgresql-server:postgresql)
DEMO_PACKAGES=(jq:jq openssl:openssl ss:iproute2 tshark:tshark)
LINT_PACKAGES=(shellcheck:shellcheck)
LAB_PACKAGES=(ip:iproute2 nft:nftables openssl:openssl sysctl:procps)
TEST_PACKAGES=(certutil:libnss3-tools chromium:chromium faketime:faketime gnutls-cli:gnutls-bin
    javac:default-jdk-headless strace:strace tshark:tshark /usr/sbin/squid:squid
    pkcs11-tool:opensc softhsm2-util:softhsm2 /usr/lib/python3/dist-packages/aiosmtpd:python3-aiosmtpd
    /usr/lib/dovecot/imap:dovecot-imapd /usr/lib/dovecot/pop3:dovecot-pop3d
    rsyslogd:rsyslog rsyslog-tls:rsyslog-openssl testssl:testssl.sh wrk:wrk
    bmake:bmake lua5.4:lua5.4 makefs:makefs mcopy:mtools sfdisk:fdisk busybox:busybox mandoc:mandoc
    mke2fs:e2fsprogs /usr/sbin/bird:bird2 /usr/sbin/keepalived:keepalived)
BENCH_PACKAGES=(haproxy:haproxy pen:pen sslsplit:sslsplit
    /usr/lib/nginx/modules/ngx_stream_module.so:libnginx-mod-stream)
IMAGE_PACKAGES=(/usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring cpio:cpio depmod:kmod
    mcopy:mtools mke2fs:e2fsprogs mkfs.erofs:erofs-utils mkfs.fat:dosfstools mmdebstrap:mmdebstrap qemu-img:qemu-utils
    sfdisk:fdisk strip:binutils unxz:xz-utils veritysetup:cryptsetup-bin zstd:zstd)
INSTALL_PACKAGES=(/usr/share/keyrings/debian-archive-keyring.gpg:debian-archive-keyring git:git mmdebstrap:mmdebstrap
    ps:procps)
QEMU_PACKAGES=(qemu-system-x86_64:qemu-system-x86 qemu-img:qemu-utils /usr/share/OVMF/OVMF_CODE_4M.fd:ovmf)
# Their packages start a system service. Tests run copies of their own.
SERVICES=(bird dovecot haproxy keepalived nginx postgresql squid suricata)

main() {
    mkdir -p "$MARGAY_CACHE"
    exec {lock}>"$MARGAY_CACHE/setup.lock"
    flock "$lock"
    SCRATCH=$(mktemp -d "$MARGAY_CACHE/scratch.XXXXXX")
    trap 'rm -rf "$SCRATCH"' EXIT
    local job
    for job; do
        # Without the lock's descriptor, which a service started by a package would keep for ever.
        set_up "$job" {lock}>&-
    done
}

set_up() {
    case $1 in
    build)
        ensure_packages "${BUILD_PACKAGES[@]}"
        ensure_rust at_least
        ;;
    run)
        ensure_packages "${RUN_PACKAGES[@]}"
        ensure_venv "$MARGAY_CACHE/run/venv" build/requirements-run.txt
        ;;
    console)
        ensure_packages "${DOWNLOAD_PACKAGES[@]}"
        ensure_node
        ensure_console_packages
        ;;
    demo) ensure_packages "${DEMO_PACKAGES[@]}" ;;
    python) ensure_venv "$MARGAY_CACHE/venv" build/requirements-test.txt ;;
    lint)
        ensure_packages "${BUILD_PACKAGES[@]}" "${LINT_PACKAGES[@]}"
        ensure_rust same_release
        ensure_go
        set_up console
        ensure_npm eslint
        set_up python
        ;;
    test)
        ensure_packages "${BUILD_PACKAGES[@]}" "${RUN_PACKAGES[@]}" "${LAB_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
        ensure_suricata
        ensure_opensearch
        ensure_chrony
        ensure_rust at_least
        set_up console
        ensure_npm oidc-provider
        ensure_go
        set_up kafka
        ;;
    bench)
        ensure_packages "${BUILD_PACKAGES[@]}" "${RUN_PACKAGES[@]}" "${LAB_PACKAGES[@]}" "${BENCH_PACKAGES[@]}"
        ensure_rust at_least
        ensure_go
        set_up python
        ;;
    image)
        ensure_packages "${IMAGE_PACKAGES[@]}"
        set_up console
        set_up python
        ;;
    kafka)
        ensure_packages "${DOWNLOAD_PACKAGES[@]}" javac:default-jdk-headless
        set_up python
        ensure_kafka
        ;;
    install) ensure_packages "${INSTALL_PACKAGES[@]}" ;;
    qemu) ensure_packages "${QEMU_PACKAGES[@]}" ;;
    freebsd)
        ensure_packages "${BUILD_PACKAGES[@]}"
        ensure_freebsd_rust
        ensure_venv "$MARGAY_CACHE/freebsd/venv" build/requirements-freebsd.txt
        ;;
    *) die "no such job: $1" ;;
    esac
}

ensure_packages() {
    local entry missing=()
    for entry; do
        is_present "${entry%:*}" || missing+=("${entry##*:}")
    done
    ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# The tests need Suricata 7, which reads HTTP/2 by default. Debian 12 has it only in its backports.
ensure_suricata() {
    ! suricata -V 2>/dev/null | grep -Eq 'version ([7-9]|[1-9][0-9])\.' || return 0
    if have apt-get && grep -qx 'VERSION_CODENAME=bookworm' /etc/os-release; then
        add_backports bookworm
        apt_install --target-release=bookworm-backports suricata
    else
        apt_install suricata
    fi
}

# Unpacked, because installing it would replace the machine's own time service.
ensure_chrony() {
    ! have chronyd && [[ ! -x $MARGAY_CACHE/chrony/usr/sbin/chronyd ]] || return 0
    have apt-get || die "install chrony, then try again"
    say "Unpacking chrony into $MARGAY_CACHE/chrony"
    apt_install libseccomp2 libcap2
    (cd "$SCRATCH" && apt-get -qq download chrony)
    dpkg-deb --extract "$SCRATCH"/chrony_*.deb "$MARGAY_CACHE/chrony"
}

add_backports() {
    local sources mirror list=/etc/apt/sources.list.d/$1-backports.list
    # shellcheck disable=SC2016 # these are apt's own fields
    sources=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)')
    ! grep -q "^$1-backports main " <<<"$sources" || return 0
    # Other vendors name their suites after Debian's too, so the mirror is one that also has the updates.
    mirror=$(awk -v suite="$1-updates" '$1 == suite && $2 == "main" { print $3; exit }' <<<"$sources")
    mirror=${mirror:-$(awk -v suite="$1" '$1 == suite && $2 == "main" { print $3; exit }' <<<"$sources")}
    [[ $mirror ]] || die "apt names no Debian mirror: add $1-backports to its sources, then try again"
    say "Adding $1-backports to apt's sources, in $list"
    as_root tee "$list" >/dev/null <<<"deb $mirror $1-backports main"
}

is_present() {
    case $1 in
    /*) [[ -e $1 ]] ;;
    rsyslog-tls) compgen -G '/usr/lib/*/rsyslog/lmnsd_ossl.so' >/dev/null ;;
    postgresql-server) compgen -G '/usr/lib/postgresql/*/bin/postgres' >/dev/null || have postgres ;;
    perl-modules) perl -MFindBin -MIPC::Cmd -e1 2>/dev/null ;; # OpenSSL's build needs more than perl-base
    *) have "$1" ;;
    esac
}

apt_install() {
    have apt-get || die "install the equivalents of these Debian packages, then try again: $*"
    say "Installing with apt-get$( ((EUID == 0)) || echo ' and sudo'): $*"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
    as_root "${apt[@]}" update || say "Some package lists could not be updated; trying with the rest"
    local service absent=()
    for service in "${SERVICES[@]}"; do
        [[ -e /etc/init.d/$service ]] || absent+=("$service")
    done
    as_root "${apt[@]}" install --yes --no-install-recommends "$@" >/dev/null
    # A service that the machine had before is its owner's, and is left alone.
    for service in "${absent[@]}"; do
        [[ ! -e /etc/init.d/$service ]] || turn_off "$service"
    done
}

turn_off() {
    say "Turning off the $1 service that came with its package"
    as_root update-rc.d "$1" disable
    as_root invoke-rc.d --quiet "$1" stop >/dev/null
}

main "$@"
