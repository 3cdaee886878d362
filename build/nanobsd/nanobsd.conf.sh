# shellcheck shell=sh disable=SC2034,SC2154 # nanobsd.sh reads NANO_*, and build.sh exports MARGAY_*
# nanobsd's configuration. It makes the tree of one slot; disk.sh makes the images.

# shellcheck source=lib.sh
. "$MARGAY_CHECKOUT/build/nanobsd/lib.sh"
# shellcheck source=pins.sh
. "$MARGAY_CHECKOUT/build/nanobsd/pins.sh"
# shellcheck source=hooks.sh
. "$MARGAY_CHECKOUT/build/nanobsd/hooks.sh"

NANO_NAME=margay
NANO_ARCH=amd64
NANO_SRC=$MARGAY_WORK/src
NANO_OBJ=$MARGAY_WORK/obj
NANO_WORLDDIR=$NANO_OBJ/_.w
NANO_NOPKGBASE=1
NANO_KERNEL=$MARGAY_CHECKOUT/build/nanobsd/MARGAY
# Empty would install none, and many network cards have only a module.
NANO_MODULES=default
# 32 and 256 MiB, in sectors. Only what is used takes memory.
NANO_RAM_ETCSIZE=65536
NANO_RAM_TMPVARSIZE=524288

# Libraries stay, because packages link against them.
CONF_WORLD=$(printf 'WITHOUT_%s=true\n' AT AUTOFS BHYVE BLUETOOTH BSDINSTALL DEBUG_FILES DICT EXAMPLES FINGER \
    FREEBSD_UPDATE FTP GAMES HAST HTML INETD ISCSI KERNEL_SYMBOLS LIB32 LLDB LPR MAIL MAN OPENSSH PPP RESCUE \
    SHAREDOCS TALK TELNET TESTS WIRELESS ZFS)
# Building the world needs these.
CONF_INSTALL=$(printf 'WITHOUT_%s=true\n' INCLUDES TOOLCHAIN)

# All changes to /etc and /var come first: the late hooks find them already copied to /conf/base.
customize_cmd margay_note_build margay_packages margay_prune margay_programs margay_sbom
customize_cmd margay_overlay margay_identity margay_compile
late_customize_cmd margay_detach_cfg margay_extra_overlay margay_check_contents margay_check_secrets
