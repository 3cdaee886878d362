"""What the agent says when it will not or cannot do something."""

import sys


class Refusal(Exception):
    """`code` is for programs, `error` for people, and `field` names the setting at fault."""

    def __init__(self, code: str, error: str, field: str | None = None) -> None:
        super().__init__(error)
        self.code = code
        self.error = error
        self.field = field

    def reply(self) -> dict[str, object]:
        return {"ok": False, "code": self.code, "error": self.error, "field": self.field}


def log(message: str) -> None:
    print(f"margay-system: {message}", file=sys.stderr, flush=True)
