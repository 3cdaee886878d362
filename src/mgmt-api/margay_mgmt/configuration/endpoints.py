"""The draft, commits, history, and the configuration as text."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Path, Query, Response

from margay_mgmt.access.guard import ReadsConfig, ReadsFlows, WritesConfig
from margay_mgmt.audit.service import record
from margay_mgmt.configuration import (
    changes,
    commits,
    documents,
    drafts,
    history,
    policy_endpoints,
    questions,
    service,
    views,
)
from margay_mgmt.configuration.changes import Diff
from margay_mgmt.configuration.documents import MAX_BODY
from margay_mgmt.configuration.drafts import Draft, IfMatch
from margay_mgmt.configuration.schemas import (
    LARGEST_NUMBER,
    CommitRequest,
    Committed,
    ConfigInForce,
    ConfigStatus,
    DraftCheck,
    DraftWithDocument,
    PendingChoice,
    Replay,
    ReplayRequest,
    Revision,
    RevisionWithDocument,
    RollbackRequest,
)
from margay_mgmt.configuration.typed import Document, Patch
from margay_mgmt.core.context import Ctx
from margay_mgmt.core.db import Db
from margay_mgmt.core.limits import UPLOAD_DOC, Upload, body_limit
from margay_mgmt.core.problems import Problem
from margay_mgmt.core.schemas import Page

router = APIRouter(tags=["configuration"])
router.include_router(policy_endpoints.router)

Number = Annotated[int, Path(ge=1, le=LARGEST_NUMBER)]
OptionalNumber = Annotated[int | None, Query(ge=1, le=LARGEST_NUMBER)]
MEDIA_TYPES = {"toml": "application/toml", "json": "application/json"}


@router.get("/config", summary="The configuration in force")
def get_config(_: ReadsConfig, db: Db, ctx: Ctx) -> ConfigInForce:
    draft = drafts.read(db, ctx)
    return ConfigInForce(**dict(views.status(draft)), document=draft.base)


@router.get("/config/status", summary="The revision in force, its countdown and the draft, without documents")
def get_config_status(_: ReadsConfig, db: Db, ctx: Ctx) -> ConfigStatus:
    return views.status(drafts.read(db, ctx))


@router.get("/config/draft", summary="The draft")
def get_draft(_: ReadsConfig, db: Db, ctx: Ctx, response: Response) -> DraftWithDocument:
    return _shown(drafts.read(db, ctx), response)


@router.put("/config/draft", summary="Replace the draft")
@body_limit(MAX_BODY)
def replace_draft(
    caller: WritesConfig, db: Db, ctx: Ctx, if_match: IfMatch, document: Annotated[Document, Body()], response: Response
) -> DraftWithDocument:
    return _shown(drafts.replace(db, ctx, caller, if_match, "config.edit", document), response)


@router.patch("/config/draft", summary="Change the draft by a JSON merge patch")
@body_limit(MAX_BODY)
def patch_draft(
    caller: WritesConfig, db: Db, ctx: Ctx, if_match: IfMatch, patch: Annotated[Patch, Body()], response: Response
) -> DraftWithDocument:
    draft = drafts.edit(db, ctx, caller, if_match, "config.edit", lambda it: documents.merge_patch(it, patch))
    return _shown(draft, response)


@router.delete("/config/draft", summary="Discard every edit")
def discard_draft(caller: WritesConfig, db: Db, ctx: Ctx, if_match: IfMatch, response: Response) -> DraftWithDocument:
    return _shown(drafts.discard(db, ctx, caller, if_match), response)


@router.post("/config/draft/check", summary="Compile the draft and run its stored tests")
def check_draft(caller: ReadsConfig, db: Db, ctx: Ctx) -> DraftCheck:
    return commits.check(db, ctx, caller)


@router.get("/config/draft/diff", summary="What a commit would change")
def diff_draft(_: ReadsConfig, db: Db, ctx: Ctx, response: Response) -> Diff:
    draft = drafts.read(db, ctx)
    response.headers["ETag"] = draft.etag
    return changes.diff(draft.base, draft.document, history.target(draft.head.revision.number), "draft")


@router.post("/config/draft/replay", summary="Recent flows whose verdict the draft would change")
def replay_draft(caller: ReadsFlows, db: Db, ctx: Ctx, request: ReplayRequest | None = None) -> Replay:
    return questions.replay(db, ctx, caller, request or ReplayRequest())


@router.post("/config/commit", summary="Put the draft in force")
def commit_draft(
    caller: WritesConfig, db: Db, ctx: Ctx, if_match: IfMatch, request: CommitRequest | None = None
) -> Committed:
    return commits.commit(db, ctx, caller, if_match, request or CommitRequest())


@router.post("/config/confirm", summary="Keep the pending revision")
def confirm_commit(caller: WritesConfig, db: Db, ctx: Ctx, request: PendingChoice | None = None) -> ConfigStatus:
    return commits.confirm(db, ctx, caller, request.revision if request else None)


@router.post("/config/revert", summary="Undo the pending revision now")
def revert_commit(caller: WritesConfig, db: Db, ctx: Ctx, request: PendingChoice | None = None) -> ConfigStatus:
    return commits.revert(db, ctx, caller, request.revision if request else None)


@router.get("/config/revisions", summary="History, the newest first")
def list_revisions(
    _: ReadsConfig, db: Db, ctx: Ctx, cursor: OptionalNumber = None, limit: Annotated[int, Query(ge=1, le=1000)] = 50
) -> Page[Revision]:
    history.catch_up(db, ctx)
    rows = history.page(db, cursor, limit + 1)
    items = [Revision.model_validate(row) for row in rows[:limit]]
    return Page(items=items, next_cursor=str(items[-1].number) if len(rows) > limit else None)


@router.get("/config/revisions/{number}", summary="One revision")
def get_revision(_: ReadsConfig, db: Db, ctx: Ctx, number: Number) -> RevisionWithDocument:
    history.catch_up(db, ctx)
    return RevisionWithDocument.model_validate(history.find(db, number))


@router.get("/config/revisions/{number}/diff", summary="What a revision changed, or how it differs from another")
def diff_revision(_: ReadsConfig, db: Db, ctx: Ctx, number: Number, against: OptionalNumber = None) -> Diff:
    history.catch_up(db, ctx)
    after = history.find(db, number).document
    before = history.find(db, against).document if against else history.document_before(db, number)
    return changes.diff(before, after, history.target(against or number - 1), history.target(number))


@router.post("/config/revisions/{number}/rollback", summary="Put an earlier revision in force again")
def roll_back(
    caller: WritesConfig, db: Db, ctx: Ctx, if_match: IfMatch, number: Number, request: RollbackRequest | None = None
) -> Committed:
    return commits.rollback(db, ctx, caller, if_match, number, request or RollbackRequest())


@router.get(
    "/config/export",
    summary="The configuration as a file",
    response_class=Response,
    responses={200: {"content": {"application/toml": {"schema": {"type": "string"}}, "application/json": {}}}},
)
def export_config(
    caller: ReadsConfig,
    db: Db,
    ctx: Ctx,
    syntax: Annotated[Literal["toml", "json"], Query(alias="format")] = "toml",
    draft: bool = False,
    revision: OptionalNumber = None,
) -> Response:
    if draft and revision:
        raise Problem(422, "invalid", "Ask for the draft or for a revision, not both.", field="revision")
    if revision:
        history.catch_up(db, ctx)
        name, document = str(revision), history.find(db, revision).document
    else:
        now = drafts.read(db, ctx)
        name, document = ("draft", now.document) if draft else (str(now.head.revision.number), now.base)
    record(db, caller, "config.export", name if draft else history.target(int(name)))
    headers = {"Content-Disposition": f'attachment; filename="margay-{name}.{syntax}"'}
    return Response(documents.to_text(document, syntax), media_type=MEDIA_TYPES[syntax], headers=headers)


@router.put("/config/import", summary="Replace the draft with a TOML or JSON file", openapi_extra=UPLOAD_DOC)
@body_limit(MAX_BODY)
def import_config(
    caller: WritesConfig, file: Upload, db: Db, ctx: Ctx, if_match: IfMatch, response: Response
) -> DraftWithDocument:
    document = service.parsed(ctx, documents.from_bytes(file.read()))
    return _shown(drafts.replace(db, ctx, caller, if_match, "config.import", document), response)


def _shown(draft: Draft, response: Response) -> DraftWithDocument:
    response.headers["ETag"] = draft.etag
    return views.with_document(draft)
