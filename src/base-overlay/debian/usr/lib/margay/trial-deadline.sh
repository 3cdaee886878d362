#!/bin/sh
# The system agent judges a trial. If the agent itself is what is broken, this reboots into the other slot.
# Usage: trial-deadline.sh [SCRATCH_ROOT]
set -u

GRACE_SECONDS=120

root=${1-}
entries=$root/boot/efi/loader/entries
slot=$(sed 's/.*margay\.slot=\([ab]\).*/\1/' "$root/proc/cmdline")
seconds=$(sed -n 's/.*"trial_seconds": *\([0-9]*\).*/\1/p' "$root/etc/margay/appliance.json")
sleep $((${seconds:-600} + GRACE_SECONDS))
[ ! -e "$entries/margay-$slot.conf" ] || exit 0
# If the EFI partition did not mount, only the agent's record tells of a trial. It is good for one reboot.
[ -d "$entries" ] || rm "$root/cfg/trial.json" 2>/dev/null || exit 0
echo "Slot $slot was not confirmed in time: rebooting."
exec systemctl reboot
