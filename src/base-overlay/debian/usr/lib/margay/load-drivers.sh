#!/bin/sh
# Loads the driver for a kernel event's device or, without an event, for every device.
# One after another and in the order of the bus, so that each port has the same name at every boot.

if [ -n "${ACTION-}" ]; then
    [ "$ACTION" != add ] || [ -z "${MODALIAS-}" ] || modprobe --quiet --use-blacklist -- "$MODALIAS"
    exit 0
fi

aliases() { cat /sys/bus/*/devices/*/modalias /sys/class/input/*/modalias 2>/dev/null | awk '!seen[$0]++'; }

# A driver may reveal more devices.
tried=
while new=$(aliases | grep -vxF -e "$tried"); do
    printf '%s\n' "$new" | xargs -d '\n' modprobe --quiet --use-blacklist --all --
    tried="$tried
$new"
done
# The kernel does not load TLS for a process without privileges, and a worker should not wait for a cipher.
modprobe tls
modprobe --quiet --all crypto-gcm crypto-rfc7539 crypto-chacha20 crypto-poly1305 || true
