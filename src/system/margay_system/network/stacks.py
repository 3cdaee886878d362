"""Brings both network stacks in line with the settings, the lease and the daemon. The caller holds the lock."""

import contextlib
import itertools
import json
import os
import socket
import sys
from collections.abc import Iterator
from typing import Any

from .. import files
from ..errors import Refusal
from ..paths import Paths
from ..settings.document import Document, interface_name
from . import daemon, lease, plan
from .clients import Client
from .model import DHCP_HOOK, Changes, Link, Policy, System
from .plan import Layout


class Stacks:
    def __init__(self, paths: Paths, system: System) -> None:
        self._paths, self._system = paths, system
        self._folder = paths.run / "network"
        # What has been done since the boot.
        self._record_file = self._folder / "applied.json"

    def ports(self) -> list[dict[str, Any]]:
        found = []
        for inside in (False, True):
            links = self._system.links(inside)
            for name, link in links.items():
                if link.is_port:
                    on_wire = [a for other in links if other.partition(".")[0] == name for a in links[other].addresses]
                    stack = "dataplane" if inside else "management"
                    found.append(
                        {"name": name, "mac": link.mac, "link": link.has_link, "stack": stack, "addresses": on_wire}
                    )
        return sorted(found, key=lambda port: plan.natural(str(port["name"])))

    def management_addresses(self) -> list[str]:
        record = files.read_json(self._record_file)
        found: list[str] = []
        for port, addresses in record.get("management", [{}])[0].items():
            found += [address.partition("/")[0] for address in addresses] + self._system.advertised_addresses(port)
        return list(dict.fromkeys(found))

    def check(self, new: Document, old: Document, told: dict[str, Any] | None) -> None:
        record = files.read_json(self._record_file)
        claimed = (told or record.get("daemon", {})).get("claimed", {})
        plan.check_ports(new, old, record.get("first"), [port["name"] for port in self.ports()], claimed)

    def converge(self, settings: Document, told: dict[str, Any] | None, insist: bool) -> list[str]:
        """Returns what is wrong. Unless told to `insist`, it starts no process while nothing has changed."""
        record = files.read_json(self._record_file)
        stored = json.dumps(record)
        # While the daemon is down its last word holds, so its traffic is refused and not routed.
        record["daemon"] = told or record.get("daemon", {"transparent": [], "claimed": {}})
        if insist or record.get("inputs") != self._inputs(settings, record):
            record["faults"] = []
            with _noting(record["faults"]):
                self._rebuild(settings, record)
        faults = list(record["faults"])
        if json.dumps(record) != stored:
            files.write(self._record_file, json.dumps(record), 0o600)
        self._keep_clients(settings, record, faults)
        return faults

    def _inputs(self, settings: Document, record: dict[str, Any]) -> str:
        port = record.get("port")
        advertised = self._system.advertised_addresses(port) if port else []
        return json.dumps([settings, record["daemon"], self._lease(settings, port), advertised, self._system.census()])

    def _lease(self, settings: Document, port: str | None) -> lease.Lease:
        return lease.read(self._folder, port) if port and settings["management"]["dhcp"] else lease.NONE

    def _rebuild(self, settings: Document, record: dict[str, Any]) -> None:
        """Each step is tried even if another failed, so that a fault of a traffic port does not cost management."""
        faults, claimed = record["faults"], record["daemon"]["claimed"]
        # Noted first: whatever changes from here on, the moves below included, is looked at again.
        record["inputs"] = self._inputs(settings, record)
        with _noting(faults):
            self._system.make_stack()
        host, inside = self._distinct_links()
        ports = {name for name, link in (host | inside).items() if link.is_port}
        port = record["port"] = _management_port(settings, ports, record)
        usable = ports - {port} - set(claimed)
        for name in dict.fromkeys(entry["name"] for entry in settings["traffic"]["ports"]):
            if name not in usable:
                why = claimed.get(name, "the management port" if name == port else "missing")
                faults.append(f"the traffic port {name} is {why}")
        leased = self._lease(settings, port)
        management = plan.management_layout(settings["management"], port, leased)
        traffic = plan.traffic_layout(settings["traffic"], usable)

        with _noting(faults):
            socket.sethostname(settings["hostname"])
            self._write_resolver(settings["dns"], leased)
        # Before any port moves or gets an address.
        policy = self._policy(settings, record, management, traffic)
        if record.get("policy") != repr(policy):
            record["policy"] = None
            with _noting(faults):
                self._system.enforce(policy)
                record["policy"] = repr(policy)
        for name in sorted(ports):
            if (name in host) != (name == port):
                with _noting(faults):
                    self._move(name, host, inside)
        if record["policy"] is None:
            traffic = Layout({}, [])
        for key, wanted, links in (("management", management, host), ("traffic", traffic, inside)):
            changes = plan.changes(Layout(*record.get(key, ({}, []))), wanted, links, claimed)
            # keepalived or CARP has put these there.
            shared = settings["cluster"]["vrrp"]["addresses"] if settings["cluster"]["mode"] == "vrrp" else []
            changes.old_addresses = [old for old in changes.old_addresses if old[1].partition("/")[0] not in shared]
            record[key] = wanted
            with _noting(faults):
                self._system.change(links is inside, changes)

    def _distinct_links(self) -> tuple[dict[str, Link], dict[str, Link]]:
        """The kernel gives a new port the first name that is free on the host, which may be taken in the stack."""
        host, inside = self._system.links(False), self._system.links(True)
        for name in sorted(host, key=plan.natural):
            if host[name].is_port and name in inside:
                stem = name.rstrip("0123456789")
                free = next(n for i in itertools.count() if (n := f"{stem}{i}") not in host and n not in inside)
                self._system.rename(name, free)
                host[free] = host.pop(name)
        return host, inside

    def _move(self, port: str, host: dict[str, Link], inside: dict[str, Link]) -> None:
        source, target = (host, inside) if port in host else (inside, host)
        if vlans := [name for name in source if name.startswith(f"{port}.")]:
            self._system.change(source is inside, Changes(old_vlans=vlans))
        self._system.move(port, target is inside)
        target[port] = source.pop(port)._replace(addresses=[], advertised=[])
        for name in vlans:
            del source[name]

    def _policy(self, settings: Document, record: dict[str, Any], management: Layout, layout: Layout) -> Policy:
        traffic, port = settings["traffic"], record["port"]
        facing = [interface_name(entry) for entry in traffic["ports"] if entry["clients"]]
        clients = [name for name in facing if name in layout.addresses]
        addresses = [address.partition("/")[0] for address in management.addresses.get(port, [])]
        return Policy(
            management_port=port,
            management_addresses=addresses + (self._system.advertised_addresses(port) if port else []),
            autoconfigure=settings["management"]["dhcp"],
            fetch_via_management=traffic["fetch_via"] == "management",
            traffic=list(layout.addresses),
            clients=clients,
            # With nobody to intercept, routing would only let everything pass unseen.
            listeners=daemon.listeners(record["daemon"]["transparent"]) if clients else [],
            intercept_ports=[str(ports) for ports in traffic["intercept_ports"]],
            reject_quic=traffic["reject_quic"],
            has_default_route=any(route.to == "0.0.0.0/0" for route in layout.routes),
            passes_on=settings["cluster"]["mode"] != "off" and bool(settings["cluster"]["peers"]),
        )

    def _write_resolver(self, dns: Document, leased: lease.Lease) -> None:
        lines = [f"nameserver {server}\n" for server in dns["servers"] or leased.dns]
        if search := dns["search"] or leased.search:
            lines.append(f"search {' '.join(search)}\n")
        # In place: the fetcher's sandbox lets it read this very file, and would not let it read a successor.
        with open(os.open(self._paths.run / "resolv.conf", os.O_RDWR | os.O_CREAT), "r+") as file:
            os.fchmod(file.fileno(), 0o644)
            if file.read() != "".join(lines):
                file.seek(0)
                file.write("".join(lines))
                file.truncate()

    def _keep_clients(self, settings: Document, record: dict[str, Any], faults: list[str]) -> None:
        port = record.get("port") if settings["management"]["dhcp"] else None
        servers = settings["time"]["servers"] or self._lease(settings, port).time

        def dhcp_client() -> list[str]:
            with contextlib.suppress(FileExistsError):
                (self._folder / DHCP_HOOK.name).symlink_to(DHCP_HOOK)
            return self._system.dhcp_client(str(port), settings["hostname"], self._folder)

        with _noting(faults):
            Client(self._folder, "DHCP").keep(port, dhcp_client)
            if not port:
                lease.forget(self._folder)
        with _noting(faults):
            Client(self._folder, "NTP").keep(servers, lambda: self._system.time_client(servers, self._folder))
        with _noting(faults):
            self._keep_cluster(settings["cluster"])

    def _keep_cluster(self, cluster: Document) -> None:
        """Its agent follows the file, and so has cleared up by the time that it stops."""
        paths, file, is_on = self._paths, self._folder / "cluster-settings.json", cluster["mode"] != "off"
        if not is_on:
            files.remove(file)
        elif files.read_json(file) != cluster:
            files.write_json(file, cluster, 0o600)
        places = {
            "config": file,
            "state": paths.state,
            "socket": paths.cluster_socket,
            "drain-order": paths.drain_order,
        }
        command = [sys.executable, "-Pm", "margay_system", "cluster", *(f"--{k}={v}" for k, v in places.items())]
        Client(self._folder, "cluster").keep(is_on, lambda: [*self._system.within(), *command])


def _management_port(settings: Document, ports: set[str], record: dict[str, Any]) -> str | None:
    """A missing one is not replaced, since another port's cable leads to people who are not to reach management."""
    if not record.get("first"):
        spare = ports - {entry["name"] for entry in settings["traffic"]["ports"]}
        record["first"] = min(
            spare if settings["management"]["port"] is None else ports, key=plan.natural, default=None
        )
    port: str | None = settings["management"]["port"] or record["first"]
    if port not in ports:
        record["faults"].append(f"the management port {port} is missing" if port else "no port is left for management")
        return None
    return port


@contextlib.contextmanager
def _noting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except (Refusal, OSError) as error:
        faults.append(str(error))
