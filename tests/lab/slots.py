"""A box for margay-firmware: a GPT file from sfdisk, a scratch root, and models of the two boot loaders."""

import json
import random
import re
import shutil

from lab.daemon import MARGAYD
from lab.process import run

FIRMWARE = MARGAYD.with_name("margay-firmware")
DEBIAN, FREEBSD = "debian-amd64", "freebsd-amd64"
MIB = 1 << 20
SLOT_SIZE = 3 * MIB
OFFSETS = {"a": 2 * MIB, "b": 2 * MIB + SLOT_SIZE}
NUMBERS = {"a": 2, "b": 3}
BOOTME, BOOTONCE, BOOTFAILED = 59, 58, 57
KERNEL, INITRD = slice(1000, 71_000), slice(MIB - 5, 2 * MIB + 77)
LAYOUT = """label: gpt
start=1MiB, size=1MiB, name=margay-esp, type=uefi
start=2MiB, size=3MiB, name=margay-a, attrs="RequiredPartition{bootme}"
start=5MiB, size=3MiB, name=margay-b
start=8MiB, size=1MiB, name=margay-cfg
"""
ENTRY = re.compile(r"margay-[ab](?:\+(\d+)(?:-\d+)?)?\.conf")


def firmware(*words, stdin=b"", under=()):
    return run(*under, FIRMWARE, *words, stdin=stdin, check=False)


def answer(*words, **options):
    done = firmware("--json", *words, **options)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout.splitlines()[-1])


def refusal(*words, **options):
    done = firmware("--json", *words, **options)
    assert done.returncode == 1, done
    error = json.loads(done.stdout.splitlines()[-1])["error"]
    assert f"margay-firmware: {error['code']}: {error['detail']}\n" in done.stderr.decode()
    return error


def slot_image(version, size=2 * MIB + 300_001, **described):
    """Noise that differs by version, and the last block that a Debian slot has."""
    extents = {"kernel": KERNEL, "initrd": INITRD}
    facts = {name: {"offset": part.start, "length": part.stop - part.start} for name, part in extents.items()}
    facts |= {"format": 1, "options": f"release={version}"} | described
    block = b"MARGAY SLOT\n" + json.dumps(facts).encode()
    return random.Random(version).randbytes(size - 4096) + block.ljust(4096, b"\0")


class Signer:
    def __init__(self, folder):
        self.folder, self.key, self.trust = folder, folder / "signing.key", folder / "signing.pub"
        self.fingerprint = answer("keygen", "--out", folder)["key"]

    def pack(self, version, platform=DEBIAN, image=None, next_trust=None):
        source, out = self.folder / "image", self.folder / "bundle.mfw"
        source.write_bytes(image or slot_image(version))
        flags = ["--version", version, "--platform", platform, *(["--next-trust", next_trust] if next_trust else [])]
        answer("pack", "--key", self.key, "--image", source, "--out", out, *flags)
        return out.read_bytes()


class SlotBox:
    """As it leaves the factory, it runs 1.0.0 from slot a."""

    def __init__(self, root, platform, signer):
        self.root, self.platform, self.signer = root, platform, signer
        self.disk, self.esp = root / "dev/ada0", root / "boot/efi"
        self.entries, self.records = self.esp / "loader/entries", root / "cfg/firmware"
        self.flags = ["--root", root, "--disk", self.disk]

    def flash(self):
        image = slot_image("1.0.0")
        self.write("dev/ada0", (bytes(OFFSETS["a"]) + image).ljust(10 * MIB, b"\0"))
        self.sfdisk(self.disk, stdin=LAYOUT.format(bootme=",GUID:59" if self.platform == FREEBSD else "").encode())
        self.write("etc/margay/firmware-trust.pub", self.signer.trust.read_bytes())
        (self.root / "cfg").mkdir()
        if self.platform == DEBIAN:
            self.write("boot/efi/margay/a/linux", image[KERNEL])
            self.write("boot/efi/margay/a/initrd", image[INITRD])
            entry = "title Margay\nsort-key margay\nversion 1\nlinux /margay/a/linux\ninitrd /margay/a/initrd\n"
            self.write(
                "boot/efi/loader/entries/margay-a.conf", f"{entry}options release=1.0.0 margay.slot=a\n".encode()
            )
        self.boot(settle=False)
        return self

    def copy(self, root):
        shutil.rmtree(root, ignore_errors=True)
        run("cp", "-a", "--sparse=always", self.root, root)
        return SlotBox(root, self.platform, self.signer)

    def write(self, name, content):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(content)

    def do(self, *words, **options):
        return answer(*self.flags, *words, **options)

    def refuses(self, *words, **options):
        return refusal(*self.flags, *words, **options)

    def bundle(self, version, **options):
        return self.signer.pack(version, self.platform, **options)

    def install(self, version, *flags, **options):
        return self.do("install", *flags, "-", stdin=self.bundle(version, **options))["installed"]

    def upgrade(self, version, *flags, **options):
        slot = self.install(version, *flags, **options)["slot"]
        assert self.boot() == (slot, version)
        self.do("confirm")
        return self

    def states(self):
        return [(slot["state"], slot["version"]) for slot in self.do("status")["slots"]]

    def slot(self, name):
        with self.disk.open("rb") as disk:
            disk.seek(OFFSETS[name])
            return disk.read(SLOT_SIZE)

    def boot_order(self):
        """All that a loader looks at."""
        return self.attributes(), {path: path.read_bytes() for path in self.esp.rglob("*") if path.is_file()}

    def sfdisk(self, *words, stdin=b""):
        return run("sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", *words, stdin=stdin)

    def attributes(self):
        listed = json.loads(run("sfdisk", "--json", self.disk).stdout)["partitiontable"]["partitions"]
        found = {slot: listed[number - 1].get("attrs", "") for slot, number in NUMBERS.items()}
        assert "RequiredPartition" in found["a"], "an attribute that is not ours was lost"
        return {slot: set(map(int, re.findall(r"\d+", text))) for slot, text in found.items()}

    def set_attributes(self, slot, bits):
        words = ["RequiredPartition"] * (slot == "a") + [f"GUID:{bit}" for bit in bits]
        self.sfdisk("--part-attrs", self.disk, NUMBERS[slot], ",".join(words))

    def boot(self, settle=True):
        """Starts what the loader would, and insists that it is a whole release. Gives its slot and version."""
        slot, entry = self._systemd_boot() if self.platform == DEBIAN else (self._gptboot(), None)
        content = self.slot(slot)
        version = re.findall(rb'"release=([^"]+)"', content)[0].decode()
        image = slot_image(version)
        assert content.startswith(image), f"slot {slot} was booted half written"
        if entry:
            assert entry["options"] == f"release={version} margay.slot={slot}"
            assert (self.esp / entry["linux"][1:]).read_bytes() == image[KERNEL]
            assert (self.esp / entry["initrd"][1:]).read_bytes() == image[INITRD]
        self.run_as(slot, version)
        if settle:
            self.do("settle")
        return slot, version

    def run_as(self, slot, version):
        self.write("proc/cmdline", f"quiet margay.slot={slot}\n".encode())
        release = {"format": 1, "version": version, "platform": self.platform}
        self.write("etc/margay/release.json", json.dumps(release).encode())

    def _systemd_boot(self):
        found = []
        for path in self.entries.glob("*.conf"):
            entry = dict(line.split(" ", 1) for line in path.read_text().splitlines())
            if "linux" in entry:
                assert entry["sort-key"] == "margay"
                tries = ENTRY.fullmatch(path.name)[1]
                found.append((tries != "0", int(entry["version"]), path, tries, entry))
        *_, path, tries, entry = max(found)
        if tries == "1":
            path.rename(path.with_name(path.name.replace("+1", "+0-1")))
        return entry["options"][-1], entry

    def _gptboot(self):
        attributes = self.attributes()
        for slot, bits in attributes.items():
            if bits == {BOOTONCE}:
                self.set_attributes(slot, {BOOTFAILED})
        for slot, bits in attributes.items():
            if {BOOTME, BOOTONCE} <= bits:
                self.set_attributes(slot, bits - {BOOTME})
                return slot
        return next((slot for slot, bits in attributes.items() if BOOTME in bits), "a")


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def with_line(bundle, number, line):
    parts = bundle.split(b"\n", 3)
    parts[number] = line
    return b"\n".join(parts)


# What is wrong with a bundle: the code that it is refused with, and how to make it of a good one.
BAD_HEADS = {
    "no signature": ("unsigned", lambda good: with_line(good, 2, b"")),
    "another version": ("altered", lambda good: good.replace(b'"version":"', b'"version":"9', 1)),
    "a damaged signature": ("altered", lambda good: flip(good, good.index(b"==\n") - 9)),
    "an endless manifest": ("altered", lambda good: good[:16] + b"x" * 100_000),
    "cut in the title": ("truncated", lambda good: good[:7]),
    "cut in the manifest": ("truncated", lambda good: good[:60]),
    "cut in the first chunk": ("truncated", lambda good: good[:5000]),
    "empty": ("not_a_bundle", lambda good: b""),
}
BAD_IMAGES = {
    "an early bit": ("altered", lambda good: flip(good, 5000)),
    "a late bit": ("altered", lambda good: flip(good, len(good) - 1)),
    "a byte more": ("altered", lambda good: good + b"\n"),
    "a byte less": ("truncated", lambda good: good[:-1]),
}
