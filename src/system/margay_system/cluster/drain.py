"""The order to drain. It is a file, so that it outlasts a reboot."""

from pathlib import Path

from .. import files
from ..errors import Refusal


def order(file: Path, is_draining: bool) -> None:
    try:
        if is_draining:
            files.write_json(file, {"format": 1})
        else:
            files.remove(file)
    except OSError as error:
        raise Refusal("not_stored", f"the order cannot be stored: {error.strerror}") from error
