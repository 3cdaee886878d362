"""What a bundle holds, and which text of each part is safe."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from margay_mgmt.alarms import service as alarms
from margay_mgmt.alarms.models import AlarmChange
from margay_mgmt.alarms.schemas import ActiveAlarm, AlarmEvent
from margay_mgmt.audit.models import AuditEntry
from margay_mgmt.balancer import service as balancer
from margay_mgmt.ca import service as ca
from margay_mgmt.cluster import service as cluster
from margay_mgmt.configuration import service as configuration
from margay_mgmt.configuration.generated import Config
from margay_mgmt.core import options
from margay_mgmt.core.context import Context
from margay_mgmt.fleet import service as fleet
from margay_mgmt.flows import service as flows
from margay_mgmt.flows.schemas import LogSettings
from margay_mgmt.outputs import service as outputs
from margay_mgmt.ports import service as ports
from margay_mgmt.rollouts import service as rollouts
from margay_mgmt.rollouts.schemas import Rollout
from margay_mgmt.siem import service as siem
from margay_mgmt.support import failures
from margay_mgmt.support.redaction import choices_in
from margay_mgmt.system.agent import agent_of

MOST_ROWS = 500


@dataclass(frozen=True)
class Part:
    name: str
    read: Callable[[Session, Context], object]
    # The paths whose text stays, between spaces. `a.{b,c}` is short for `a.b a.c`.
    kept: str = ""
    words: Collection[str] = ()

    def paths(self) -> set[str]:
        groups = (group.removesuffix("}").rpartition("{") for group in self.kept.split())
        return {stem + end for stem, _, ends in groups for end in ends.split(",")}


def _counters(_: Session, ctx: Context) -> object:
    """Without the hits by rule, because the name of a quick bypass has its host."""
    reply = ctx.daemon.ask("counters", timeout=5)
    return {key: reply[key] for key in ("counters", "reasons", "open_flows")}


def _alarms(db: Session, ctx: Context) -> object:
    history = db.scalars(select(AlarmChange).order_by(AlarmChange.position.desc()).limit(MOST_ROWS))
    return {
        "history": [AlarmEvent.model_validate(change) for change in history],
        "up": [ActiveAlarm.model_validate(alarm) for alarm in alarms.current(db, ctx)],
    }


def _audit(db: Session, _: Context) -> object:
    columns = select(AuditEntry.time, AuditEntry.node, AuditEntry.role, AuditEntry.action)
    return [dict(row) for row in db.execute(columns.order_by(AuditEntry.id.desc()).limit(MOST_ROWS)).mappings()]


def _database(db: Session, ctx: Context) -> object:
    return {
        "version": db.scalar(select(func.current_setting("server_version"))),
        "bytes": db.scalar(select(func.pg_database_size(func.current_database()))),
        "flow_log": flows.usage(db, ctx),
        "log_settings": options.load(db, LogSettings),
    }


_CONFIGURATION = """
    node proxy.{listen,clients} transparent.listen responder.listen ca.listen management.{clients,ports}
    bridge.pairs.{inside,outside} stacks.{name,proxy,transparent,ca} stacks.ports.{name,addresses,intercept}
    stacks.routes.{to,via} policy.bypass_lists rules.{ports,vlans,lists,outputs,expires} lists.name
    outputs.{name,group,port,address,listen} loops.{name,group,inside,outside}
    virtual_servers.{name,listen,pool,port,sources,outputs,alpn} pools.name pools.backends.address
"""
_SYSTEM_SETTINGS = """
    settings.hostname settings.management.{port,addresses} settings.management.routes.{to,via}
    settings.dns.servers settings.time.servers settings.traffic.{intercept_ports,fetch_via}
    settings.traffic.ports.{name,addresses} settings.traffic.routes.{to,via}
    settings.cluster.{mode,peers,service_addresses,watch_ports} settings.cluster.vrrp.{interface,addresses}
    settings.cluster.bgp.{router_id,prefixes,neighbors.address}
"""

PARTS: Sequence[Part] = (
    Part(
        "status",
        lambda _, ctx: ctx.daemon.ask("status", timeout=5),
        "version node mode listeners.{kind,address} roles.{role,sandbox,stack} kernel_tls.{engine,streaming}",
    ),
    Part("counters", _counters),
    Part(
        "configuration",
        lambda _, ctx: configuration.running(ctx, timeout=5).document,
        _CONFIGURATION,
        frozenset(choices_in(Config.model_json_schema())),
    ),
    Part("ports", lambda _, ctx: ports.ports(ctx), "name mac addresses role used_by driver"),
    Part("outputs", lambda _, ctx: outputs.statuses(ctx), "name kind group state"),
    Part(
        "balancer",
        lambda _, ctx: balancer.status(ctx),
        "virtual_servers.{name,kind,listen,pool,state} pools.{name,state} pools.backends.{address,state,since}",
    ),
    Part(
        "ca",
        lambda _, ctx: ca.authorities(ctx),
        "id stage since not_before not_after steps key.{algorithm,store,state}",
    ),
    Part("alarms", _alarms, "up.{node,source,kind,first,last} history.{time,node,source,kind,change}"),
    Part("audit", _audit, "time node role action"),
    Part("database", _database, "version flow_log.{oldest,newest}"),
    Part(
        "destinations",
        lambda db, ctx: [siem.describe(db, row) for row in siem.rows(db, ctx)],
        "name kind feeds format mechanism state last_delivery_at last_error_at progress.feed",
    ),
    Part("fleet", lambda _, ctx: fleet.describe(ctx), "node nodes.{name,state,version,cluster,joined_at,last_seen}"),
    Part(
        "rollouts",
        lambda db, _: [Rollout.model_validate(row) for row in rollouts.page(db, None, None, 20)],
        "kind target state started_at ended_at steps.{node,state,updated_at}",
    ),
    Part("cluster", lambda _, ctx: cluster.status(ctx), "mode state sessions.{neighbor,state} peers.address"),
    Part(
        "system",
        lambda _, ctx: agent_of(ctx).ask("status"),
        "hostname version platform time disks.name ports.{name,mac,stack,addresses} notices.{kind,time}",
    ),
    Part("system-settings", lambda _, ctx: agent_of(ctx).ask("settings"), _SYSTEM_SETTINGS),
    Part(
        "firmware",
        lambda _, ctx: agent_of(ctx).ask("firmware_status"),
        "platform running next_boot slots.{name,version,state,installed} fallback.{slot,version,time}",
    ),
    Part("failures", lambda _, ctx: failures.recent(ctx.folder / "logs"), "program time exception frames"),
)
