"""An external PostgreSQL with TLS, and real stacks that found and join a fleet on it."""

import contextlib
import os
import signal
import subprocess
from dataclasses import replace

import psycopg

from lab.daemon import MARGAYD
from lab.process import Background, free_port, wait_for
from lab.stack import START_DEADLINE, ApplianceStack, Stack
from margay_mgmt.stack import certificate
from margay_mgmt.stack.ownership import API_ACCOUNT
from margay_mgmt.stack.postgres import Cluster

OWNER, OWNER_PASSWORD = "site_admin", "a password of the site's"


class ExternalPostgres:
    """As a site would run it: TLS, passwords, and an owner who is no superuser."""

    def __init__(self, folder, host="127.0.0.1"):
        folder.mkdir(parents=True, exist_ok=True)
        self.host, self.port, self._log = host, free_port(), folder / "postgres.log"
        self._cluster = Cluster(folder / "postgres", durable=False)
        self._cluster.initialise()
        self._data = self._cluster.folder / "data"
        identity = self._data / "server.crt", self._data / "server.key"
        certificate.ensure(*identity, host)
        for file in identity:
            os.chown(file, self._data.stat().st_uid, -1)
        self.ca = identity[0].read_text()
        self._refused, self._admitted = set(), "all"
        self._write_rules()
        self.start()
        self.sql(psycopg.sql.SQL(f"CREATE ROLE {OWNER} LOGIN CREATEROLE PASSWORD {{}}").format(OWNER_PASSWORD))

    def start(self):
        server = self._cluster.server()
        flags = [f"--listen_addresses={self.host}", f"--port={self.port}", "--ssl=on", "--max_connections=300"]
        with self._log.open("ab") as log:
            self.process = replace(server, command=[*server.command, *flags]).start(
                stdout=log, stderr=subprocess.STDOUT
            )
        wait_for(self._answers, f"PostgreSQL, whose log is {self._log}", START_DEADLINE)

    def stop(self, crash=False):
        """After a crash it has to replay its log."""
        self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self.process.wait()

    close = stop

    @contextlib.contextmanager
    def outage(self, crash=False):
        self.stop(crash)
        try:
            yield
        finally:
            self.start()

    def new_database(self, name):
        """Returns the `database` of `POST /fleet`."""
        self.sql(f"CREATE DATABASE {name} OWNER {OWNER}")
        login = {"user": OWNER, "password": OWNER_PASSWORD}
        return {"host": self.host, "port": self.port, "name": name, "ca": self.ca, **login}

    def sql(self, statement, *values, database="postgres"):
        """As the superuser. Returns the rows."""
        folder = os.open(self._cluster.folder, os.O_RDONLY)
        where = {"host": f"/proc/self/fd/{folder}", "port": self.port, "options": "-c search_path=margay"}
        try:
            with psycopg.connect(user="margay", dbname=database, autocommit=True, **where) as link:
                cursor = link.execute(statement, values or None)
                return cursor.fetchall() if cursor.description else []
        finally:
            os.close(folder)

    @contextlib.contextmanager
    def refusing(self, role, hang_up=True):
        """Takes no new connections from the role, and by default ends those that it has."""

        def is_gone():
            theirs = "FROM pg_stat_activity WHERE usename = %s"
            return not self.sql(f"SELECT pg_terminate_backend(pid) {theirs}", role)

        self._refused.add(role)
        self._reload_rules()
        try:
            wait_for(lambda: not hang_up or is_gone(), f"the connections of {role} to end")
            yield
        finally:
            self._refused.remove(role)
            self._reload_rules()

    @contextlib.contextmanager
    def admitting_only(self, role):
        self._admitted = role
        self._reload_rules()
        try:
            yield
        finally:
            self._admitted = "all"
            self._reload_rules()

    def _reload_rules(self):
        [(before,)] = self.sql("SELECT pg_conf_load_time()")
        self._write_rules()
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.sql("SELECT pg_conf_load_time()") != [(before,)], "PostgreSQL to reload")

    def _write_rules(self):
        refusals = [f"host all {role} all reject" for role in self._refused]
        rules = ["local all margay trust", *refusals, f"hostssl all {self._admitted} all scram-sha-256"]
        (self._data / "pg_hba.conf").write_text("\n".join(rules) + "\n")

    def _answers(self):
        assert self.process.poll() is None, self._log.read_text()
        with contextlib.suppress(psycopg.OperationalError):
            return self.sql("SELECT 1")


class ApplianceNode(ApplianceStack):
    """An API that is not root, and a daemon beside it."""

    def __init__(self, folder, *arguments, **options):
        super().__init__(folder, *arguments, **options)
        flags = ["--config", self.config_file, "--state", self.state, "--control-group", API_ACCOUNT.gid]
        self._daemon = Background([MARGAYD, *flags], self.folder / "margayd.log")

    def wait_ready(self):
        self._daemon.wait_output("margayd: ready")
        return super().wait_ready()

    def stop(self, *arguments):
        self._daemon.stop()
        return super().stop(*arguments)


class Fleet:
    """`nodes` are the stacks, each with its `name` (node1, node2…) and `admin`, a signed-in client."""

    def __init__(self, cleanup, folder, start, postgres):
        self._cleanup, self._folder, self._start = cleanup, folder, start
        self.postgres = postgres
        self.database = postgres.new_database("fleet")
        self.nodes = []

    def launch(self, name):
        """A stack that is in no fleet yet. It is not waited for."""
        node = self._cleanup(self._start(self._folder / name, listen=f"127.0.0.1:{free_port()}"))
        node.name = name
        return node

    def found(self, node, admin=None):
        """Signing in makes an audit entry, and one that is on its way to a destination now may be sent again."""
        founding = {"database": self.database, "name": node.name, "url": node.url}
        reply = (admin or node.signed_in()).post("/fleet", json=founding)
        assert reply.is_success, reply.text
        self._add(node)

    def token(self):
        reply = self.nodes[0].admin.post("/fleet/tokens", json={})
        assert reply.is_success, reply.text
        return reply.json()["token"]

    def join(self, node, token=None):
        joining = {"token": token or self.token(), "name": node.name, "url": node.url, "discard_flow_log": True}
        reply = node.signed_in().post("/fleet/join", json=joining)
        assert reply.is_success, reply.text
        self._add(node)

    def wait_up(self):
        """Until each node's jobs have reported once more."""
        [(now,)] = self.sql("SELECT now()")
        silent = "SELECT name FROM fleet_nodes WHERE revoked_at IS NULL AND (last_seen < %s OR status = '{}')"
        wait_for(lambda: not self.sql(silent, now), "every node to report", START_DEADLINE)

    def restart(self, node):
        """Stops all of a node's programs, and starts them on the same state and address. Returns the new stack."""
        node.stop()
        again = self._cleanup(self._start(node.folder, listen=f"127.0.0.1:{node.url.rpartition(':')[2]}")).wait_ready()
        again.name, again.admin = node.name, again.client(cookies=node.admin.cookies, headers=node.admin.headers)
        self.nodes[self.nodes.index(node)] = again
        return again

    def cut_off(self, node, hang_up=True):
        """For the length of a `with` block, the database refuses this node."""
        return self.postgres.refusing(self.role_of(node), hang_up)

    def role_of(self, node):
        return self.sql("SELECT role FROM fleet_nodes WHERE name = %s", node.name)[0][0]

    def sql(self, statement, *values):
        return self.postgres.sql(statement, *values, database=self.database["name"])

    def report(self):
        return "\n".join(f"--- {node.name}\n{node.report()}" for node in self.nodes)

    def _add(self, node):
        node.admin = node.signed_in()
        self.nodes.append(node)


@contextlib.contextmanager
def open_empty_fleet(folder, start):
    with contextlib.ExitStack() as cleanup:
        postgres = cleanup.enter_context(contextlib.closing(ExternalPostgres(folder / "external")))
        yield Fleet(cleanup.enter_context, folder, start, postgres)


@contextlib.contextmanager
def open_fleet(folder, count=3, config=None, *, start=None, **options):
    """`config` and `options` are those of `Stack`, for each node; or `start(folder, listen=…)` makes each stack."""
    start = start or (lambda place, listen: Stack(place, config, listen=listen, **options))
    with open_empty_fleet(folder, start) as fleet:
        launched = [fleet.launch(f"node{number + 1}") for number in range(count)]
        for node in launched:
            (fleet.join if fleet.nodes else fleet.found)(node.wait_ready())
        fleet.wait_up()
        yield fleet
