"""Runs FreeBSD's shell scripts on Linux. Their PATH has harmless tools, and doubles for FreeBSD's own programs."""

import os
import re
import shutil
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
OVERLAY = CHECKOUT / "src/base-overlay/freebsd"
TOOLS = """awk cat chmod cksum cmp cp cut date dirname find grep install ln mkdir mv readlink rm sed sfdisk
    touch tr truncate wc"""


class Host:
    def __init__(self, folder):
        self.folder, self.bin, self._log = folder, folder / "bin", folder / "calls"
        self.bin.mkdir()
        self._log.touch()
        for tool in TOOLS.split():
            self.offer(tool, shutil.which(tool, path=f"{os.environ['PATH']}:/usr/sbin"))
        self.offer("sh", shutil.which("dash"))  # of the same family as FreeBSD's

    def offer(self, name, program):
        assert program and Path(program).exists(), f"{name} is not installed"
        (self.bin / name).symlink_to(program)

    def double(self, name, script=""):
        """It notes its arguments, then runs the script."""
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(f'#!/bin/sh\nprintf "%s\\n" "{name}${{1+ $*}}" >>{self._log}\n{script}\n')
        (self.bin / name).chmod(0o755)

    def calls(self, *names):
        return [line for line in self._log.read_text().splitlines() if not names or line.split()[0] in names]

    def write(self, path, text):
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def install(self, path):
        """A script of the overlay, changed so that its PATH and the paths of its programs lie in the folder."""
        text = re.sub(r"\bPATH=\S+", "PATH=@BIN@", (OVERLAY / path).read_text()).replace("/usr/sbin/", "@BIN@/")
        assert "bin/" not in text.removeprefix("#!/bin/sh"), f"{path} could run one of this machine's programs"
        text = re.sub(r"(?<=[ <])(/conf/|/etc/|/usr/local/libexec/)", rf"{self.folder}\1", text)
        return self.write(path, text.replace("@BIN@", str(self.bin)))

    def run(self, *arguments, input="", **environment):
        return subprocess.run(
            [self.bin / "sh", *arguments],
            env={"PATH": str(self.bin), "HOME": str(self.folder)} | {k: str(v) for k, v in environment.items()},
            cwd=self.folder,
            input=input,
            capture_output=True,
            text=True,
            timeout=200,
        )
