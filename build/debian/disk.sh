# shellcheck shell=bash
# The slot image and the whole disk, made without mounting anything. docs/image-debian.md has both layouts.

BLOCK=4096
ESP_MIB=256
SLOT_MIB=1024
CFG_MIB=64
DATA_MIB=256 # grown at boot
VIRTUAL_DISK_SIZE=16G
# The last console is /dev/console. Whatever stops the kernel or systemd ends in a reboot.
KERNEL_OPTIONS='console=tty0 console=ttyS0,115200 quiet panic=5 oops=panic systemd.crash_action=reboot'
KERNEL_OPTIONS+=' net.ifnames=0 noresume gpt'

# make_slot ROOT KERNEL INITRD OUTPUT: sets BOOT_OPTIONS.
make_slot() {
    local slot=$4 hash_offset kernel initrd
    mkfs.erofs --quiet --all-root -x-1 -T"$(date +%s)" -zlz4hc,4 -C65536 "$slot" "$1"
    hash_offset=$(pad "$slot")
    veritysetup format --salt=- --hash=sha256 --data-block-size=$BLOCK --hash-block-size=$BLOCK \
        --hash-offset="$hash_offset" --root-hash-file="$SCRATCH/root-hash" "$slot" "$slot" >/dev/null
    BOOT_OPTIONS="margay.roothash=$(<"$SCRATCH/root-hash") margay.hashoffset=$hash_offset $KERNEL_OPTIONS"
    kernel=$(append "$slot" "$2")
    initrd=$(append "$slot" "$3")
    pad "$slot" >/dev/null
    printf 'MARGAY SLOT\n{"format":1,"kernel":%s,"initrd":%s,"options":"%s"}' "$kernel" "$initrd" "$BOOT_OPTIONS" >>"$slot"
    (($(pad "$slot") <= SLOT_MIB << 20)) || die "the release is larger than a slot's $SLOT_MIB MiB"
}

# Fills the file's last block with zeros, and prints its size.
pad() {
    truncate --size=%$BLOCK "$1"
    stat --format=%s "$1"
}

# append FILE PART: prints where the part lies, as JSON.
append() {
    printf '{"offset":%d,"length":%d}' "$(pad "$1")" "$(stat --format=%s "$2")"
    cat "$2" >>"$1"
}

# make_disk SLOT_IMAGE KERNEL INITRD OUTPUT
make_disk() {
    local disk=$4 esp=1
    local a=$((esp + ESP_MIB))
    local b=$((a + SLOT_MIB))
    local cfg=$((b + SLOT_MIB))
    local data=$((cfg + CFG_MIB))
    truncate --size=$((data + DATA_MIB + 1))M "$disk"
    sfdisk --quiet --no-reread --no-tell-kernel "$disk" <<TABLE
label: gpt
name=margay-esp, start=${esp}MiB, size=${ESP_MIB}MiB, type=uefi
name=margay-a, start=${a}MiB, size=${SLOT_MIB}MiB, type=linux
name=margay-b, start=${b}MiB, size=${SLOT_MIB}MiB, type=linux
name=margay-cfg, start=${cfg}MiB, size=${CFG_MIB}MiB, type=linux
name=margay-data, start=${data}MiB, size=${DATA_MIB}MiB, type=linux
TABLE
    make_esp "$2" "$3" "$SCRATCH/esp"
    make_ext4 margay-cfg $CFG_MIB "$SCRATCH/cfg"
    make_ext4 margay-data $DATA_MIB "$SCRATCH/data" -T default -i 32768 -J size=32
    place "$SCRATCH/esp" "$disk" $esp
    place "$1" "$disk" $a
    place "$SCRATCH/cfg" "$disk" $cfg
    place "$SCRATCH/data" "$disk" $data
}

# make_virtual_disk RAW_IMAGE OUTPUT
make_virtual_disk() {
    qemu-img convert -f raw -O qcow2 "$1" "$2"
    qemu-img resize -q -f qcow2 "$2" $VIRTUAL_DISK_SIZE
}

# make_esp KERNEL INITRD OUTPUT
make_esp() {
    local tree=$SCRATCH/esp-files
    mkdir -p "$tree"/{EFI/BOOT,loader/entries,margay/{a,b}}
    cp "$BASE/systemd-boot.efi" "$tree/EFI/BOOT/BOOTX64.EFI"
    cp "$1" "$tree/margay/a/linux"
    cp "$2" "$tree/margay/a/initrd"
    printf '%s\n' 'timeout 0' 'editor no' 'auto-entries no' >"$tree/loader/loader.conf"
    cat >"$tree/loader/entries/margay-a.conf" <<ENTRY
title Margay $VERSION
sort-key margay
version 1
linux /margay/a/linux
initrd /margay/a/initrd
options $BOOT_OPTIONS margay.slot=a
ENTRY
    mkfs.fat -C -F 32 -s 4 -n MARGAY-ESP "$3" $((ESP_MIB << 10)) >/dev/null
    mcopy -s -i "$3" "$tree"/* ::
}

# make_ext4 LABEL MIB OUTPUT [FLAG...]: the output is sparse, and so needs no zeroing.
make_ext4() {
    truncate --size="$2M" "$3"
    mke2fs -q -t ext4 -b $BLOCK -L "$1" -E root_owner=0:0,lazy_itable_init=0,lazy_journal_init=0 "${@:4}" "$3"
}

# place FILE DISK OFFSET_MIB
place() { dd if="$1" of="$2" bs=1M seek="$3" conv=notrunc,sparse status=none; }
