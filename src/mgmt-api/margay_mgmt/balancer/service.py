"""The draft's virtual servers and pools, and how each stands in the daemon."""

from margay_mgmt.balancer import tables
from margay_mgmt.balancer.schemas import BalancerStatus, DraftPool, DraftVirtualServer
from margay_mgmt.configuration import named
from margay_mgmt.configuration.documents import Tree
from margay_mgmt.configuration.drafts import Draft
from margay_mgmt.core.context import Context
from margay_mgmt.wiring import roles


def status(ctx: Context, timeout: float = 10) -> BalancerStatus:
    return BalancerStatus.model_validate(ctx.daemon.ask("balancer", timeout=timeout))


def servers(ctx: Context, draft: Draft) -> dict[str, DraftVirtualServer]:
    live = {server.name: server for server in status(ctx).virtual_servers}
    return {
        name: DraftVirtualServer(name=name, state=state, virtual_server=table, in_force=live.get(name))
        for name, state, table in named.compared(draft.base, draft.document, "virtual_servers")
    }


def pools(ctx: Context, draft: Draft) -> dict[str, DraftPool]:
    live = {pool.name: pool for pool in status(ctx).pools}
    return {
        name: DraftPool(
            name=name, state=state, pool=table, used_by=tables.users_of(draft.document, name), in_force=live.get(name)
        )
        for name, state, table in named.compared(draft.base, draft.document, "pools")
    }


def server(ctx: Context, draft: Draft, name: str) -> DraftVirtualServer:
    if found := servers(ctx, draft).get(name):
        return found
    raise named.missing("virtual_servers")


def pool(ctx: Context, draft: Draft, name: str) -> DraftPool:
    if found := pools(ctx, draft).get(name):
        return found
    raise named.missing("pools")


def put_server(ctx: Context, document: Tree, name: str, table: Tree) -> None:
    shared = {port for port, use in roles.uses(document) if use.role == "balancer"}
    wanted = {field: port for field, port in roles.ports_of(table).items() if port not in shared}
    roles.require_fit(ctx, document, "balancer", wanted)
    named.put(document, "virtual_servers", named.called(name, table))
