"""The bytes that flows carry. Every 64 of them say whether they are private, and where in which stream they belong."""

import random
from array import array

SHOWN, PRIVATE = b"<shown!>", b"<secret>"
CELL = 64
WORDS = CELL // 8
# The marker, then the stream's number and the cell's.
LABEL = 16
NOISE_CELLS = 65_521
NOISE = random.Random(0).randbytes(NOISE_CELLS * CELL)


def content(marker, stream, start, length):
    first, skipped = divmod(start, CELL)
    count = -(-(skipped + length) // CELL)
    at = (stream * 7919 + first) % NOISE_CELLS * CELL
    cells = bytearray()
    while missing := count * CELL - len(cells):
        cells += NOISE[at : at + missing]
        at = 0
    words, place = memoryview(cells).cast("Q"), stream << 32 | first
    words[0::WORDS] = array("Q", marker) * count
    words[1::WORDS] = array("Q", range(place, place + count))
    return bytes(cells[skipped : skipped + length])


def label_of(data):
    """The marker, the stream and the offset of the cell that `data` starts with."""
    stream, cell = divmod(array("Q", data[8:LABEL])[0], 1 << 32)
    return data[:8], stream, cell * CELL
