#!/bin/sh
# Called by udhcpc and by FreeBSD's dhclient, through a link. It only notes the lease, beside that link;
# the agent checks it and applies it.
set -eu
lease=${0%/*}/lease-${interface:?}

case ${reason:-${1:-}} in
bound | renew)
    set -- "${ip:-}/${subnet:-24}" "${router:-}" "${dns:-}" "${search:-${domain:-}}" "${ntpsrv:-}"
    ;;
BOUND | RENEW | REBIND | REBOOT)
    set -- "${new_ip_address:-}/${new_subnet_mask:-24}" "${new_routers:-}" "${new_domain_name_servers:-}" \
        "${new_domain_search:-${new_domain_name:-}}" "${new_ntp_servers:-}"
    ;;
deconfig | EXPIRE | FAIL) exec rm -f "$lease" ;;
TIMEOUT) exit 1 ;; # dhclient offers an old lease that no server has confirmed
*) exit 0 ;;
esac
printf '%s\0' "$@" >"$lease.new"
mv "$lease.new" "$lease"
