from fastapi import APIRouter

from margay_mgmt.access.guard import ReadsStatus, WritesConfig
from margay_mgmt.audit.attempt import attempt
from margay_mgmt.cluster import service
from margay_mgmt.cluster.schemas import ClusterStatus
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db

router = APIRouter(tags=["cluster"])


@router.get("/cluster", summary="Show whether this node asks for traffic, and its BGP or VRRP sessions")
def get_cluster(_: ReadsStatus, ctx: Ctx) -> ClusterStatus:
    return service.status(ctx)


@router.post("/cluster/drain", summary="Send new flows to the other nodes, and let the open ones finish")
def drain_node(caller: WritesConfig, db: Db, ctx: Ctx) -> ClusterStatus:
    with attempt(db, caller, "cluster.drain"):
        return service.drain(ctx)


@router.post("/cluster/rejoin", summary="Take new flows again")
def rejoin_node(caller: WritesConfig, db: Db, ctx: Ctx) -> ClusterStatus:
    with attempt(db, caller, "cluster.rejoin"):
        return service.rejoin(ctx)
