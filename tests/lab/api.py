"""The API in this process, on a real database and a real daemon."""

import contextlib
import itertools
import subprocess
from datetime import UTC, datetime, timedelta

from fastapi.testclient import TestClient

from lab.process import wait_for
from margay_mgmt.access import service, tokens
from margay_mgmt.app import PREFIX, create_app
from margay_mgmt.core.context import connect, open_context
from margay_mgmt.core.jobs import all_jobs
from margay_mgmt.migrations import migrate
from margay_mgmt.stack.postgres import Cluster

MOST_JOB_ROUNDS = 10_000


class Postgres:
    """One server. Each `database()` is a copy of a migrated template."""

    def __init__(self, folder):
        self.cluster = Cluster(folder / "postgres", durable=False)
        self.cluster.initialise()
        with (folder / "postgres.log").open("wb") as log:
            self.process = self.cluster.server().start(stdout=log, stderr=subprocess.STDOUT)
        wait_for(self.cluster.answers, f"PostgreSQL, whose log is in {folder}", timeout=120)
        self.cluster.create_database("migrated")
        engine = connect(self.cluster.folder, "migrated")
        migrate(engine)
        engine.dispose()
        self._numbers = itertools.count()

    def close(self):
        self.process.send_signal(self.cluster.server().stop_signal)
        self.process.wait()

    @contextlib.contextmanager
    def database(self, template="migrated"):
        name = f"test{next(self._numbers)}"
        self.cluster.create_database(name, template)
        engine = connect(self.cluster.folder, name)
        try:
            yield engine
        finally:
            engine.dispose()
            self.cluster.drop_database(name)


class Api:
    """Its clients take paths below /api/v1. An error that the API did not expect is raised in the test."""

    def __init__(self, daemon, engine, system_socket=None, cluster_socket=None):
        self.daemon = daemon
        self.ctx = open_context(daemon.state, engine, system_socket, cluster_socket)
        self.app = create_app(self.ctx)
        self._by_role = {}
        self.anonymous = self.client()

    def client(self, address="127.0.0.1", **options):
        """A new one, with its own cookies. `options` are those of TestClient."""
        return TestClient(self.app, base_url=f"https://testserver{PREFIX}", client=(address, 50000), **options)

    def as_role(self, role):
        """With a token of the user who is named after the role."""
        if role not in self._by_role:
            with self.ctx.sessions.begin() as db:
                user = service.create_user(db, role, role, None)
                secret = tokens.issue(db, user, "tests", None, datetime.now(UTC) + timedelta(days=1))
            self._by_role[role] = self.client(headers={"Authorization": f"Bearer {secret}"})
        return self._by_role[role]

    @property
    def admin(self):
        return self.as_role("administrator")

    def run_job(self, name):
        """Until it has nothing more to do."""
        job = all_jobs()[name]
        assert any(not job.run(self.ctx) for _ in range(MOST_JOB_ROUNDS)), f"{name} never became idle"
