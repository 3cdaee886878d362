"""`margay-system dataplane`: becomes margayd, inside the dataplane's network stack."""

from . import machine
from .paths import MANAGEMENT_ID, Paths


def main(paths: Paths) -> None:
    command = ["margayd", "--state", str(paths.state), "--control-group", str(MANAGEMENT_ID)]
    machine.network(paths).exec_dataplane(command)
