#!/usr/bin/env bash
# A scratch Debian root. Whatever is mounted for it is mounted in a namespace of its own, and goes with its processes.
# Usage: debian-root.sh create ROOT [PACKAGE...] | run ROOT COMMAND... | boot ROOT | remove ROOT
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

MARK=.margay-scratch-root
# How this machine reaches its registries. Nothing else of the environment enters the root.
PASSED_ON='^(https?_proxy|no_proxy|HTTPS?_PROXY|NO_PROXY|SSL_CERT_FILE|CURL_CA_BUNDLE|NODE_EXTRA_CA_CERTS'
PASSED_ON+='|PIP_(CERT|INDEX_URL|DEFAULT_TIMEOUT)|npm_config_registry|GOPROXY|TERM)$'

main() {
    (($# >= 2)) || die "usage: create|run|boot|remove ROOT ..."
    ((EUID == 0)) || die "this needs root"
    local verb=$1
    ROOT=$(realpath --canonicalize-missing "$2")
    shift 2
    [[ $verb == create || -f $ROOT/$MARK ]] || die "$ROOT is not a root that this script made"
    case $verb in
    create | boot | remove | enter) "$verb" "$@" ;;
    run) exec unshare --mount --pid --ipc --uts --fork --kill-child "$0" enter "$ROOT" "$@" ;;
    *) die "no such verb: $verb" ;;
    esac
}

create() {
    [[ ! -e $ROOT ]] || die "$ROOT exists"
    local IFS=,
    unshare --mount mmdebstrap --quiet --mode=root --variant=minbase --format=directory ${1:+--include="$*"} \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --dpkgopt=force-unsafe-io \
        --aptopt="$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http::Proxy)" \
        "${DEBIAN_SUITE:-trixie}" "$ROOT" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
    touch "$ROOT/$MARK"
    printf '127.0.0.1 localhost %s\n::1 localhost\n' "$HOSTNAME" >"$ROOT/etc/hosts"
    [[ ! -d /usr/local/share/ca-certificates ]] || cp -rL /usr/local/share/ca-certificates "$ROOT/usr/local/share"
    # Otherwise they take effect when ca-certificates is installed.
    [[ ! -x $ROOT/usr/sbin/update-ca-certificates ]] || "$0" run "$ROOT" update-ca-certificates >/dev/null
    # The root shares this machine's network, where its packages must start no service.
    printf '#!/bin/sh\n[ -d /run/systemd/system ] || exit 101\n' >"$ROOT/usr/sbin/policy-rc.d"
    chmod 755 "$ROOT/usr/sbin/policy-rc.d"
}

# systemd gets a control group below ours, and a network with nothing but loopback.
boot() {
    local hierarchy own
    hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || die "systemd needs cgroup2"
    own=$(sed -n 's/^0:://p' /proc/self/cgroup)
    GROUP=$hierarchy${own%/}/margay-test-$$
    mkdir "$GROUP"
    trap 'find "$GROUP" -depth -type d -delete' EXIT
    (
        echo "$BASHPID" >"$GROUP/cgroup.procs"
        exec unshare --mount --pid --ipc --uts --net --cgroup --fork --kill-child "$0" enter "$ROOT" /sbin/init
    )
}

remove() {
    # Compared as text, since a bind mount from the same file system has the same device.
    ! findmnt --list --noheadings --output TARGET | grep -Fq "$ROOT" || die "something is mounted in $ROOT"
    rm -rf --one-file-system "$ROOT"
}

# Not chroot, under which the kernel refuses user namespaces.
enter() {
    (($$ == 1)) || die "enter is for run and boot alone"
    local name environment=()
    for name in $(compgen -e | grep -E "$PASSED_ON"); do
        environment+=("$name=${!name}")
    done
    mount --bind "$ROOT" "$ROOT"
    cd "$ROOT"
    mount -t proc proc proc
    mount -t sysfs -o ro sysfs sys
    mount -t tmpfs -o mode=755 tmpfs run
    make_devices
    if [[ $1 == /sbin/init ]]; then
        # The kernel's settings are the machine's, but for those of the new network.
        mount --bind proc/sys/net proc/sys/net
        mount --rbind proc/sys proc/sys
        mount -o remount,bind,ro proc/sys
        mount -t cgroup2 cgroup2 sys/fs/cgroup
        environment+=(container=margay-test)
    else
        # The first process must reap orphans, which most commands do not.
        set -- bash -c '"$@"; exit' bash "$@"
    fi
    pivot_root . mnt
    hash -r
    umount --lazy /mnt
    exec env --ignore-environment --chdir=/root HOME=/root LANG=C.UTF-8 \
        PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "${environment[@]}" "$@"
}

make_devices() {
    mount -t tmpfs -o mode=755 tmpfs dev
    mkdir dev/{net,pts,shm}
    cp -a /dev/{null,zero,full,random,urandom,tty} dev
    [[ ! -e /dev/loop-control ]] || cp -a /dev/loop* dev
    [[ ! -e /dev/net/tun ]] || cp -a /dev/net/tun dev/net
    mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
    mount -t tmpfs tmpfs dev/shm
    ln -s pts/ptmx /proc/self/fd dev
    ln -s fd/0 dev/stdin
    ln -s fd/1 dev/stdout
    ln -s fd/2 dev/stderr
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

main "$@"
