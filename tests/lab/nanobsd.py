"""A stand-in for a FreeBSD build host, on which build/nanobsd/build.sh runs from end to end.

The world is a few files. The UFS image and margay-firmware are real, and gpart's double has sfdisk write a real table.
"""

import shutil

from lab.freebsd_host import CHECKOUT, Host

SOURCES = ("build/nanobsd", "src/base-overlay/common", "src/base-overlay/freebsd", "src/system/margay_system")
WORLD = {
    **{f"boot/{name}": name for name in ("pmbr", "gptboot", "gptboot.efi", "loader", "loader.efi", "kernel/kernel")},
    **{name: name for name in ("sbin/dhclient", "sbin/growfs", "sbin/ipfw")},
    **{f"usr/sbin/{name}": name for name in ("jail", "ntpd", "watchdogd")},
    "boot/lua/loader.lua": 'try_include("local")\n',
    "etc/rc": "stock\n",
    "etc/fstab": "/dev/ada0s1a / ufs ro 1 1\n",
    "etc/master.passwd": "# a comment\nroot::0:0::0:0::/root:/bin/sh\n",
    "var/empty/.keep": "",
}
PACKAGED = {
    "usr/local/share/certs/ca-root-nss.crt": "roots",
    "usr/local/llvm19/lib/libLLVM.so": "large",
    "usr/local/lib/postgresql/llvmjit.so": "",
    "usr/local/lib/postgresql/plpgsql.so": "",
    "usr/local/lib/libpq.a": "",
    "usr/local/lib/python3.13/test/certdata/key.pem": "-----BEGIN " + "PRIVATE KEY-----\n",
    "usr/local/etc/rc.d/postgresql": "",
    "var/db/pkg/local.sqlite": "",
}
# nanobsd.sh's order of steps, and what its set-up leaves behind.
NANOBSD = """
set -e
customize_cmd() { early="$early $*"; }
late_customize_cmd() { late="$late $*"; }
note nanobsd "$@"
while getopts bc:fi flag; do [ "$flag" != c ] || . "$OPTARG"; done
rm -rf "$NANO_WORLDDIR"
mkdir -p "$NANO_OBJ"
cp -R "$HOME/world" "$NANO_WORLDDIR"
for hook in $early; do ($hook); done
(
    cd "$NANO_WORLDDIR"
    mkdir -p conf/base conf/default/etc
    cp -al etc var conf/base
    echo "mount -o ro /dev/ada0s3" >conf/default/etc/remount
)
for hook in $late; do ($hook); done
"""
DOUBLES = {
    "note": "",
    "uname": "case $1 in -s) echo FreeBSD ;; -m) echo amd64 ;; esac",
    "freebsd-version": "echo 15.1-RELEASE-p2",
    "id": "echo 0",
    "git": 'for to; do :; done; cp -R "$HOME/freebsd-src" "$to"',
    "npm": "mkdir -p src/webui/dist; echo console >src/webui/dist/index.html",
    "python3.13": """case $1 in
        */sbom.py) cat packages.txt >"$3" ;;
        *) mkdir -p "$4/bin"; cp "$HOME/bin/pip" "$4/bin" ;;
        esac""",
    "pip": 'mkdir -p "$6/fastapi" "$6/bin"; cp "$8" "$6/fastapi/__init__.py"',
    "pkg": """[ "$1" = --rootdir ] || exit 0
        case $9 in
        install) cp -R "$HOME/packaged/." "$2"; echo 'postgres:*:770:770::0:0:::' >>"$2/etc/master.passwd" ;;
        delete) rm -r "$2"/usr/local/llvm* ;;
        query) echo nginx 1.28.0 ;;
        esac""",
    "pw": """case $3 in
        usermod) sed -i 's/^root::/root:*:/' "$2/etc/master.passwd" ;;
        useradd) echo "$4:*:$6:$8::0:0:::" >>"$2/etc/master.passwd" ;;
        esac""",
    "chroot": "",
    "newfs": "",
    # Debian's makefs makes only UFS.
    "makefs": """[ "$2" = msdos ] || exec /usr/sbin/makefs "$@"
        truncate -s "$6" "$7"; /usr/bin/mformat -F -c 1 -i "$7" :: && /usr/bin/mcopy -s -i "$7" "$8"/* ::""",
    "mdconfig": '[ "$1" != -a ] || { ln -sf "$5" "$HOME/md7"; echo md7; }',
    "gpart": """case $1 in
        create) echo 'label: gpt' | sfdisk -q "$HOME/md7" ;;
        add)
            case $7 in
            efi) type=U ;;
            freebsd-boot) type=83BD6B9D-7F41-11DC-BE0B-001560B84F0F ;;
            freebsd-ufs) type=516E7CB6-6ECF-11D6-8FF8-00022D09712B ;;
            esac
            echo "$9" >"$HOME/md7p$3"
            echo "start=$9, size=${11}, type=$type, name=$5" | sfdisk -q --append --no-tell-kernel "$HOME/md7" ;;
        set) [ "$3" = bootme ] && sfdisk -q --no-tell-kernel --part-attrs "$HOME/md7" "$5" GUID:59 ;;
        esac""",
    "dd": """/bin/dd "$1" of="$HOME/md7" "$3" conv=sparse,notrunc status=none oflag=seek_bytes \
        seek=$(($(cat "$HOME/${2#of=/dev/}") * 512))""",
}


class BuildHost(Host):
    def __init__(self, folder):
        super().__init__(folder)
        self.checkout, self.out, self.programs = folder / "checkout", folder / "out", folder / "programs"
        self.tree = folder / ".cache/margay/nanobsd/15.1.0/obj/_.w"
        for source in SOURCES:
            shutil.copytree(CHECKOUT / source, self.checkout / source)
        for source in ("Cargo.toml", "build/requirements-run.txt"):
            shutil.copy(CHECKOUT / source, self.checkout / source)
        self.write("checkout/src/mgmt-api/margay_mgmt/app.py", "").chmod(0o600)
        self.write("freebsd-src/tools/tools/nanobsd/nanobsd.sh", NANOBSD)
        for name, files in (("world", WORLD), ("packaged", PACKAGED)):
            for path, text in files.items():
                self.write(f"{name}/{path}", text)
        for name, script in DOUBLES.items():
            self.double(name, script)
        for name in ("margayd", "margay-ca"):
            self.write(f"programs/{name}", name)
        self.firmware = CHECKOUT / "target/debug/margay-firmware"
        self.write("programs/margay-firmware", f'#!/bin/sh\nexec {self.firmware} "$@"\n').chmod(0o755)

    def build(self, *flags):
        return self.run(self.checkout / "build/nanobsd/build.sh", "--programs", "programs", "--out", "out", *flags)
