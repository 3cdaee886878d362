"""margayctl in the test's own process, which saves starting Python."""

import io
import json
import sys
from dataclasses import dataclass

from margay_mgmt.ctl import main


@dataclass
class Outcome:
    status: int
    out: str
    errors: str

    def json(self):
        return json.loads(self.out)


def ctl_for(usual_profile, capsys, monkeypatch):
    """A function that runs a command, and checks its exit status."""

    def ctl(*words, stdin="", status=0, profile=usual_profile):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        outcome = Outcome(main([*map(str, words), "--profile", str(profile)]), *capsys.readouterr())
        assert outcome.status == status, outcome
        return outcome

    return ctl
