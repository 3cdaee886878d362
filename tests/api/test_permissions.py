"""Every route, as a stranger and as each role. A new route fails here until it has a row."""

import re

import pytest
from fastapi.routing import iter_route_contexts

from lab.access import account, browser, refusal, signed_in
from margay_mgmt.access import service, tokens
from margay_mgmt.access.roles import SCOPES
from margay_mgmt.app import PREFIX

ROLES = ("administrator", "operator", "auditor", "siem_reader")
HOLDERS = {
    "anonymous": ROLES,
    "signed-in": ROLES,
    "status:read": ROLES,
    "config:read": ("administrator", "operator", "auditor"),
    "config:write": ("administrator", "operator"),
    "flows:read": ("administrator", "operator", "auditor"),
    "flows:manage": ("administrator", "operator"),
    "audit:read": ("administrator", "auditor"),
    "feed:read": ("administrator", "siem_reader"),
    "admin": ("administrator",),
}
TABLE = """
anonymous     GET              /health
anonymous     GET POST         /setup
anonymous     POST             /session
anonymous     GET              /session/oidc/start /session/oidc/callback
anonymous     POST             /setup/restore /fleet/enrolments
anonymous     GET              /public/ca /public/ca/{sha256}/{format} /public/trust-check

signed-in     GET DELETE       /session
signed-in     GET              /account /openapi.json
signed-in     PUT              /account/password
signed-in     POST PUT         /account/totp
signed-in     POST             /account/totp/remove
signed-in     GET POST         /tokens
signed-in     DELETE           /tokens/{token_id}

status:read   GET              /status /counters /metrics /reasons /alarms /alarms/history /ports /bridge
status:read   GET              /ca /ca/{id} /ca/{id}/export /decryption /status/outputs /status/balancer
status:read   GET              /fleet/rollouts /fleet/rollouts/{id}
status:read   GET              /fleet/ca /fleet/ca/{id}/export /fleet/ca/{id}/requests/{node}
status:read   GET              /system /system/certificate /firmware /fleet
status:read   GET              /cluster

config:read   GET              /config /config/status /config/export /config/draft /config/draft/diff
config:read   GET              /config/revisions /config/revisions/{number} /config/revisions/{number}/diff
config:read   GET              /rules /rules/{name} /tests /system/settings
config:read   POST             /config/draft/check /explain
config:read   GET              /fleet/nodes/{name}/settings
config:read   GET              /destinations /destinations/{id}
config:read   GET              /files /files/{sha256} /trust
config:read   GET              /lists /lists/{name} /lists/{name}/entries /lists/{name}/text
config:read   GET              /wiring /outputs /outputs/{name} /loops /loops/{name}
config:read   GET              /virtual-servers /virtual-servers/{name} /pools /pools/{name} /content

config:write  PUT PATCH DELETE /config/draft
config:write  PUT              /config/import
config:write  POST             /config/commit /config/confirm /config/revert /config/revisions/{number}/rollback
config:write  POST             /rules /rules/{name}/move /tests /bypasses /self-test
config:write  POST             /cluster/drain /cluster/rejoin /fleet/nodes/{name}/drain /fleet/nodes/{name}/rejoin
config:write  POST             /fleet/rollouts/{id}/retry /fleet/rollouts/{id}/cancel
config:write  PUT DELETE       /rules/{name} /tests/{position}
config:write  PUT              /decryption /lists/{name}
config:write  POST             /files /lists/preview /lists/{name}/refresh /trust/preview /trust/{which}
config:write  DELETE           /files/{sha256} /lists/{name} /trust/{which}/{sha256}
config:write  PUT DELETE       /wiring/{port} /outputs/{name} /loops/{name}
config:write  POST             /outputs/{name}/test /loops/{name}/test
config:write  PUT DELETE       /virtual-servers/{name} /pools/{name} /pools/{name}/backends/{address}
config:write  PUT DELETE       /content/{folder}/{path}
config:write  PUT              /virtual-servers/{name}/state /pools/{name}/backends/{address}/state

flows:read    GET              /flows /flows/{id} /flows/export /flows/series /flows/top /flows/live /flows/open
flows:read    GET              /flows/fields /flows/usage /settings/log
flows:read    POST             /config/draft/replay
flows:read    GET              /suggestions /exemptions /ca/{id}/clients
flows:read    POST             /ca/ledger/verify /ca/ledger/find

flows:manage  DELETE           /flows/open/{id}
flows:manage  POST             /flows/erase
flows:manage  PUT DELETE       /suggestions/{id}/dismissal
flows:manage  DELETE           /exemptions/{id}

audit:read    GET              /audit /audit/verify

feed:read     GET              /feeds/{feed}

admin         GET POST         /users
admin         POST             /fleet /fleet/tokens /fleet/join /fleet/nodes/{name}/revoke
admin         GET PATCH DELETE /users/{name}
admin         GET PUT          /settings/oidc
admin         PUT              /settings/log
admin         POST             /destinations /destinations/{id}/test
admin         PUT DELETE       /destinations/{id}
admin         GET              /captures /captures/{name} /capture
admin         POST             /capture /capture/stop
admin         POST             /support-bundle
admin         GET POST         /backups
admin         GET DELETE       /backups/{name}
admin         POST             /backups/restore /backups/{name}/restore
admin         GET PUT          /settings/backup
admin         POST             /ca/generate /ca/csr /ca/import /ca/rollback /ca/unlock /ca/backup /ca/restore
admin         POST             /ca/{id}/canary /ca/{id}/activate /ca/{id}/retire /ca/ledger/trim
admin         POST             /fleet/ca/generate /fleet/ca/external
admin         POST             /fleet/ca/{id}/answers /fleet/ca/{id}/activate /fleet/ca/{id}/retire
admin         PUT              /ca/passphrase
admin         GET              /ca/ledger/export
admin         DELETE           /ca/{id} /system/certificate /system/notices/{kind}
admin         PUT              /system/settings /system/certificate /firmware
admin         POST             /system/settings/confirm /system/reboot /system/power-off /firmware/rollback
admin         PUT              /fleet/firmware /fleet/nodes/{name}/settings
"""
EXPECTED = {
    (method, path): scope
    for scope, *words in map(str.split, filter(None, TABLE.splitlines()))
    for method in filter(str.isupper, words)
    for path in words
    if path.startswith("/")
}


def call(client, method, path):
    """With no body and an unknown id, so that an admitted call changes little, and a bad filter, so that it ends."""
    query = {"filter": "("} if path == "/flows/live" else None
    return client.request(method, re.sub(r"\{\w+}", "999999", path), params=query)


def outcome(response):
    assert response.status_code < 500, f"{response.request}: {response.text}"
    is_refused = response.status_code in (401, 403) and response.json()["code"] in ("not_signed_in", "forbidden")
    return response.status_code if is_refused else "admitted"


def test_every_route_has_a_row_and_documents_that_scope(shared_api):
    routes = iter_route_contexts(shared_api.app.routes)
    served = {(method, route.path_format.removeprefix(PREFIX)) for route in routes for method in route.methods}
    assert served == set(EXPECTED)
    paths = shared_api.app.openapi()["paths"]
    assert {(method, path): paths[PREFIX + path][method.lower()]["x-scope"] for method, path in served} == EXPECTED


@pytest.mark.parametrize("token", [None, "margay_unknown"])
def test_a_stranger_reaches_only_the_open_routes(shared_api, token):
    client = browser(shared_api, token=token)
    found = {route: outcome(call(client, *route)) for route in EXPECTED}
    assert found == {route: "admitted" if scope == "anonymous" else 401 for route, scope in EXPECTED.items()}


@pytest.mark.parametrize("role", ROLES)
def test_a_role_reaches_only_its_routes(shared_api, role):
    found = {route: outcome(call(shared_api.as_role(role), *route)) for route in EXPECTED}
    assert found == {route: "admitted" if role in HOLDERS[scope] else 403 for route, scope in EXPECTED.items()}


@pytest.mark.parametrize("lacking", sorted(SCOPES["administrator"]))
def test_an_administrators_token_needs_each_routes_own_scope(shared_api, lacking):
    with shared_api.ctx.sessions.begin() as db:
        user = service.create_user(db, f"without-{lacking.replace(':', '-')}", "administrator")
        secret = tokens.issue(db, user, "narrow", SCOPES["administrator"] - {lacking})
    client = browser(shared_api, token=secret)
    assert {outcome(call(client, *route)) for route, scope in EXPECTED.items() if scope == lacking} == {403}


def test_every_write_by_cookie_needs_the_csrf_header(shared_api):
    client = signed_in(shared_api, account(shared_api, "administrator"))
    del client.headers["X-Margay-CSRF"]
    writes = [route for route, scope in EXPECTED.items() if route[0] != "GET" and scope != "anonymous"]
    assert {refusal(call(client, *route)) for route in writes} == {(403, "csrf")}
