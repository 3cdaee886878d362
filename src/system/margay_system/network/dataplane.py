"""`margay-system dataplane`: becomes margayd, inside the dataplane's stack."""

import functools

from .. import notices
from ..paths import MANAGEMENT_ID, Paths
from . import Network


def main(paths: Paths) -> None:
    network = Network(paths.root, functools.partial(notices.post, paths))
    network.exec_dataplane(["margayd", "--state", str(paths.state), "--control-group", str(MANAGEMENT_ID)])
