from typing import Annotated

from fastapi import APIRouter, Body, Path, Query

from margay_mgmt.access.guard import ReadsStatus, WritesConfig
from margay_mgmt.configuration.policy_endpoints import Edits, Read
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.schemas import Page
from margay_mgmt.outputs import service, tables
from margay_mgmt.outputs.schemas import DraftLoop, DraftOutput, LoopTable, OutputStatus, OutputTable, TestFlow

router = APIRouter(tags=["outputs"])

OutputName = Annotated[str, Path(min_length=1, max_length=128)]
ChainPosition = Annotated[int | None, Query(ge=1, description="In the chain. If left out: where it is, or last.")]


@router.get("/status/outputs", summary="The state and totals of each output and loop in force")
def list_output_statuses(_: ReadsStatus, ctx: Ctx) -> Page[OutputStatus]:
    return Page(items=service.statuses(ctx))


@router.get("/outputs", summary="List the draft's outputs, and how each stands")
def list_outputs(draft: Read, ctx: Ctx) -> Page[DraftOutput]:
    return Page(items=[DraftOutput(**fields) for fields in service.described(ctx, draft, "outputs").values()])


@router.get("/outputs/{name}", summary="Show an output")
def get_output(draft: Read, ctx: Ctx, name: OutputName) -> DraftOutput:
    return DraftOutput(**service.one(ctx, draft, "outputs", name))


@router.put("/outputs/{name}", summary="Add an output to the draft, or replace it")
def put_output(editor: Edits, name: OutputName, table: Annotated[OutputTable, Body()]) -> DraftOutput:
    return DraftOutput(**service.put(editor, "outputs", name, table))


@router.delete("/outputs/{name}", summary="Remove an output from the draft", status_code=204)
def remove_output(editor: Edits, name: OutputName) -> None:
    editor.edit("output.remove", lambda document: tables.remove(document, "outputs", name))


@router.post("/outputs/{name}/test", summary="Send a made-up flow to an output that is in force")
def send_test_to_output(caller: WritesConfig, db: Db, ctx: Ctx, name: OutputName) -> TestFlow:
    return service.send_test(db, ctx, caller, "outputs", name)


@router.get("/loops", summary="List the draft's loops in the order of their chain, and how each stands")
def list_loops(draft: Read, ctx: Ctx) -> Page[DraftLoop]:
    return Page(items=[DraftLoop(**fields) for fields in service.described(ctx, draft, "loops").values()])


@router.get("/loops/{name}", summary="Show a loop")
def get_loop(draft: Read, ctx: Ctx, name: OutputName) -> DraftLoop:
    return DraftLoop(**service.one(ctx, draft, "loops", name))


@router.put("/loops/{name}", summary="Add a loop to the draft, or replace or move it")
def put_loop(
    editor: Edits, name: OutputName, table: Annotated[LoopTable, Body()], position: ChainPosition = None
) -> DraftLoop:
    return DraftLoop(**service.put(editor, "loops", name, table, position))


@router.delete("/loops/{name}", summary="Remove a loop from the draft", status_code=204)
def remove_loop(editor: Edits, name: OutputName) -> None:
    editor.edit("loop.remove", lambda document: tables.remove(document, "loops", name))


@router.post("/loops/{name}/test", summary="Send a made-up flow through a loop that is in force, and await its return")
def send_test_through_loop(caller: WritesConfig, db: Db, ctx: Ctx, name: OutputName) -> TestFlow:
    return service.send_test(db, ctx, caller, "loops", name)
