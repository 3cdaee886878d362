"""The Debian image's last resort, on a scratch tree. Scripts stand in for `sleep` and `systemctl`."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "src/base-overlay/debian/usr/lib/margay/trial-deadline.sh"
ENTRIES = "boot/efi/loader/entries"


@pytest.mark.parametrize(
    ("files", "reboots"),
    [
        pytest.param([f"{ENTRIES}/margay-b.conf", "cfg/trial.json"], [False, False], id="confirmed"),
        pytest.param([f"{ENTRIES}/margay-a.conf", f"{ENTRIES}/margay-b+0-1.conf"], [True, True], id="on trial"),
        pytest.param([], [False, False], id="confirmed, with no EFI partition"),
        pytest.param(["cfg/trial.json"], [True, False], id="on trial, with no EFI partition"),
    ],
)
def test_only_a_trial_ends_in_a_reboot(tmp_path, files, reboots):
    tree = dict.fromkeys(files, "") | {"proc/cmdline": "quiet margay.slot=b\n", "etc/margay/appliance.json": "{}"}
    tree |= {"bin/sleep": "#!/bin/sh\n", "bin/systemctl": '#!/bin/sh\necho "asked to $1"\n'}
    for name, content in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path / 'bin'}:{os.defpath}"}
    said = [subprocess.check_output([SCRIPT, tmp_path], env=environment, text=True, timeout=30) for _ in reboots]
    assert ["asked to reboot" in text for text in said] == reboots
