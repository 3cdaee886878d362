"""The files that streams publish."""

import pytest

from lab.resources import audited, ok, refusal


@pytest.fixture(scope="module")
def admin(shared_api):
    return shared_api.admin


def test_files_are_stored_listed_and_withdrawn(admin, shared_api):
    paths = ["a/b.mp4", "a/c d.mp4", "a.txt", "é.txt"]
    for path in paths:
        assert ok(admin.put(f"/content/films/{path}", content=b"x" * (2 << 20)))["bytes"] == 2 << 20
    ok(admin.put("/content/films/a.txt", content=b"new"))
    films = shared_api.daemon.state / "content/films"
    assert (films / "a.txt").read_bytes() == b"new"
    assert [path.stat().st_mode & 0o777 for path in (films, films / "a", films / "a.txt")] == [0o755, 0o755, 0o644]
    first = ok(admin.get("/content", params={"limit": 1}))
    rest = ok(admin.get("/content", params={"cursor": first["next_cursor"]}))
    assert [file["path"] for file in first["items"] + rest["items"]] == paths
    for path in ("a", "a.txt/b"):
        assert refusal(admin.put(f"/content/films/{path}", content=b"x")) == (409, "conflict")
    for path in paths:
        ok(admin.delete(f"/content/films/{path}"))
    assert refusal(admin.delete("/content/films/a.txt")) == (404, "not_found")
    assert not films.exists() and not list(films.parent.glob(".*"))
    assert {"content.put", "content.delete"} <= set(audited(admin))


def test_no_path_leaves_the_content_folder(admin, shared_api):
    for path in ["%2e%2e/x", "f/%2e%2e/%2e%2e/x", "f/..%2f..%2fx", "f//x", "f/.git", "f/a%0ab", "f/" + "x" * 256]:
        assert admin.put(f"/content/{path}", content=b"x").status_code in (404, 422), path
    (shared_api.daemon.state / "content").mkdir(exist_ok=True)
    (shared_api.daemon.state / "content/door").symlink_to(shared_api.daemon.state)
    assert refusal(admin.put("/content/door/ca.pem", content=b"x")) == (409, "conflict")
    assert refusal(admin.delete("/content/door/ca.pem")) == (409, "conflict")
    assert ok(admin.get("/content"))["items"] == []


def test_an_upload_that_cannot_fit_is_refused_unread(admin):
    answer = admin.put("/content/films/huge", content=b"x", headers={"Content-Length": str(1 << 40)})
    assert refusal(answer) == (507, "disk_full")
