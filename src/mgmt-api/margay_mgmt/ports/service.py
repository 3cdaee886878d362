from margay_mgmt.configuration.generated import Bridge
from margay_mgmt.configuration.service import in_force
from margay_mgmt.core.context import Context
from margay_mgmt.ports.schemas import BridgeState, PairState, Port

COUNTERS = (
    "frames_in",
    "frames_out",
    "frames_forwarded",
    "frames_dropped",
    "frames_blocked",
    "frames_handed_over",
    "syn_cookies",
    "retransmissions",
    "tcp_fragments_dropped",
    "quic_passed",
    "quic_rejected",
    "flows_adopted",
    "orphans_reset",
    "responder_requests",
)


def ports(ctx: Context, timeout: float = 10) -> list[Port]:
    """Those of the bridge come first: each pair's inside, then its outside."""
    return [Port.model_validate(port) for port in ctx.daemon.ask("ports", timeout=timeout)["ports"]]


def bridge(ctx: Context) -> BridgeState:
    used = [port for port in ports(ctx) if port.pair is not None]
    pairs = [PairState(inside=inside, outside=outside) for inside, outside in zip(used[::2], used[1::2], strict=True)]
    working = [pair.inside.link and pair.outside.link for pair in pairs]
    settings = Bridge.model_validate(in_force(ctx).get("bridge") or {})
    counted = ctx.daemon.ask("counters")["counters"]
    return BridgeState(
        state="off" if not pairs else "up" if all(working) else "degraded" if any(working) else "down",
        pairs=pairs,
        on_stop=settings.on_stop,
        quic=settings.quic,
        counters={name: counted.get(name, 0) for name in COUNTERS},
    )
