#!/bin/sh
# The system agent judges a trial. If the agent itself is what is broken, this reboots into the other slot.
set -u

GRACE_SECONDS=120

slot=$(sed 's/.*margay\.slot=\([ab]\).*/\1/' /proc/cmdline)
seconds=$(sed -n 's/.*"trial_seconds": *\([0-9]*\).*/\1/p' /etc/margay/appliance.json)
sleep $((${seconds:-600} + GRACE_SECONDS))
[ ! -e "/boot/efi/loader/entries/margay-$slot.conf" ] || exit 0
echo "Slot $slot was not confirmed in time: rebooting."
exec systemctl reboot
