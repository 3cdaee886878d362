"""Asking the cluster's agent. None of this needs the database."""

from margay_mgmt.cluster.schemas import ClusterStatus
from margay_mgmt.core.context import Context
from margay_mgmt.system.agent import Agent


def status(ctx: Context) -> ClusterStatus:
    return _ask(ctx, "cluster_status")


def drain(ctx: Context) -> ClusterStatus:
    """It lasts until `rejoin`, also across a reboot. A node that announces nothing stays `off`."""
    return _ask(ctx, "cluster_drain")


def rejoin(ctx: Context) -> ClusterStatus:
    return _ask(ctx, "cluster_rejoin")


def _ask(ctx: Context, op: str) -> ClusterStatus:
    # On a server, the agent's service need not be enabled.
    socket = ctx.cluster_socket if ctx.cluster_socket and ctx.cluster_socket.exists() else ctx.system_socket
    if socket is None:
        return ClusterStatus(mode="off", state="off", detail="This node announces nothing.")
    return ClusterStatus.model_validate(Agent(socket).ask(op))
