"""Where the API and the jobs failed, from their logs. An exception's message may quote anything, so it stays behind."""

import re
from collections import deque
from pathlib import Path

from pydantic import BaseModel

MOST_FAILURES = 50
MOST_FRAMES = 40
_STAMP = r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d),\d+ "
_START = re.compile(_STAMP + r"Traceback \(most recent call last\):")
_FRAME = re.compile(_STAMP + r'  File "(?:.*/)?(\w+/\w+\.py)", line (\d+), in ([\w<>]+)')
_END = re.compile(_STAMP + r"((?:\w+\.)*[A-Z]\w*)(?::.*)?")


class Failure(BaseModel):
    program: str
    time: str
    exception: str
    frames: list[str]


def recent(log_folder: Path) -> list[Failure]:
    return [failure for program in ("api", "jobs") for failure in _in_log(log_folder / f"{program}.log")]


def _in_log(log: Path) -> deque[Failure]:
    found: deque[Failure] = deque(maxlen=MOST_FAILURES)
    frames: deque[str] | None = None
    with log.open(errors="replace") as lines:
        for line in map(str.rstrip, lines):
            if _START.fullmatch(line):
                frames = deque(maxlen=MOST_FRAMES)
            elif frames is not None and (frame := _FRAME.fullmatch(line)):
                frames.append(f"{frame[2]}:{frame[3]} {frame[4]}")
            elif frames and (end := _END.fullmatch(line)):
                found.append(Failure(program=log.stem, time=end[1], exception=end[2], frames=list(frames)))
                frames = None
    return found
