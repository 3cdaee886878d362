"""A guest's disk file, read from outside."""

import struct
import zlib

SECTOR = 512


def partition_table(disk):
    """GPT's entries. On FreeBSD their attributes are the boot order."""
    with open(disk, "rb") as file:
        file.seek(SECTOR)
        signature, first_sector, count, size = struct.unpack("<8s64xQII", file.read(88))
        assert signature == b"EFI PART", f"{disk} has no GPT"
        file.seek(first_sector * SECTOR)
        return [entry for _ in range(count) if any(entry := file.read(size))]


def partitions(disk):
    """The bytes that each takes, by name."""
    found = {}
    for entry in partition_table(disk):
        first, last = struct.unpack_from("<QQ", entry, 32)
        found[entry[56:128].decode("utf-16-le").rstrip("\0")] = range(first * SECTOR, (last + 1) * SECTOR)
    return found


def digest(disk, name, limit=None):
    """Of a partition, or of its first `limit` bytes."""
    place, crc = partitions(disk)[name][:limit], 0
    with open(disk, "rb") as file:
        file.seek(place.start)
        for offset in place[:: 1 << 20]:
            crc = zlib.crc32(file.read(min(1 << 20, place.stop - offset)), crc)
    return crc


def what_boots(disk, slot):
    """Equal for as long as neither that slot nor the boot order of either image is written to."""
    return {"table": partition_table(disk)} | {name: digest(disk, name) for name in ("margay-esp", f"margay-{slot}")}
