"""One node's upgrade: drain, install, reboot, pass the trial, rejoin. The phase is in the database, for the reboot."""

import asyncio
from contextlib import suppress

from margay_mgmt.audit.service import record
from margay_mgmt.cluster import service as cluster
from margay_mgmt.core.context import Context
from margay_mgmt.core.problems import Problem
from margay_mgmt.fleet import nodes
from margay_mgmt.rollouts import bundles, service
from margay_mgmt.rollouts.bundles import Plan
from margay_mgmt.rollouts.procedure import DoesNotApply, Procedure, Turn
from margay_mgmt.status.service import self_test
from margay_mgmt.system.agent import Agent, Unavailable
from margay_mgmt.system.schemas import FirmwareSlot
from margay_mgmt.system.service import firmware

# A boot, a trial that fails at its end, and the boot back.
RETURN_SECONDS = 1800
REBOOT_SECONDS = 300
# For the node to be announced as healthy again.
REJOIN_SECONDS = 120


class Upgrade:
    def __init__(self, ctx: Context, turn: Turn, agent: Agent) -> None:
        self.ctx, self.turn, self.agent = ctx, turn, agent
        self.plan = Plan.model_validate(turn.plan)

    def advance(self) -> str | None:
        phases = {
            "begin": self._begin,
            "cover": self._await_cover,
            "drain": self._drain,
            "install": self._install,
            "reboot": self._reboot,
            "trial": self._await_verdict,
            "rejoin": self._rejoin,
        }
        try:
            return phases[self.turn.progress.get("phase", "begin")]()
        except (Problem, DoesNotApply) as error:
            # Around a reboot the agent is away for a while.
            if isinstance(error, Unavailable) and "since" in self.turn.progress and self._waited() < RETURN_SECONDS:
                return None
            # The old release runs, and the node's own self-test decides how it is announced.
            if self.turn.progress.get("rejoins"):
                with suppress(Problem):
                    cluster.rejoin(self.ctx)
                    self.turn.save("Rejoining.", rejoins=False)
            raise

    def _begin(self) -> None:
        slots = firmware(self.agent)
        if slots.on_trial:
            raise Problem(409, "on_trial", "The release that it runs is still on trial.")
        # One that an operator drained stays so.
        rejoins = self.turn.progress.get("rejoins") or cluster.status(self.ctx).state in ("serving", "failing")
        if any(slot.name == slots.running and slot.version == self.turn.target for slot in slots.slots):
            self._enter("rejoin", "Rejoining.", rejoins=rejoins)
        else:
            self._enter("cover", "Waits for another node to serve.", rejoins=rejoins)

    def _await_cover(self) -> None:
        """The node before may not have reported yet that it is back."""
        if self.turn.is_cancelled:
            raise DoesNotApply("Nothing was installed.")
        with self.ctx.sessions() as db:
            is_needed = nodes.lacks_cover(db, self.ctx.node) and cluster.status(self.ctx).state == "serving"
        if not is_needed:
            self._enter("drain", "Draining.")
        elif self._waited() > REJOIN_SECONDS:
            why = "No other node is serving. Mend or revoke the others, or drain this one by hand, and retry."
            raise Problem(409, "last_node", why)

    def _drain(self) -> None:
        if self.turn.is_cancelled:
            raise DoesNotApply("Nothing was installed.")
        status = cluster.status(self.ctx)
        if status.state in ("serving", "failing"):
            cluster.drain(self.ctx)
        elif status.state == "draining" and self._waited() < self.plan.drain_seconds:
            self.turn.save(f"Draining; flows open: {status.open_flows}.")
            return
        if status.state in ("off", "drained") or self._waited() >= self.plan.drain_seconds:
            self._enter("install", f"Installing {self.turn.target}.")

    def _install(self) -> None:
        fields = {"length": self.plan.length, "allow_downgrade": self.plan.allow_downgrade}
        body = bundles.pieces(self.ctx, self.turn.rollout)
        installed = asyncio.run(self.agent.ask_with_body("firmware_install", body, **fields))["installed"]
        with self.ctx.sessions.begin() as db:
            record(db, None, "firmware.installed", rollout=self.turn.rollout, **installed)
        self._enter("reboot", "Rebooting.", slot=installed["slot"])

    def _reboot(self) -> None:
        # A second reboot would end the trial.
        if self._slot().state == "armed":
            self.agent.ask("reboot")
        self._enter("trial", f"Rebooting, to try {self.turn.target}.")

    def _await_verdict(self) -> None:
        """The node's own judge confirms the release or falls back."""
        state, waited = self._slot().state, self._waited()
        if state == "confirmed":
            self._enter("rejoin", "Rejoining.")
        elif state == "armed" and waited > REBOOT_SECONDS:
            raise Problem(409, "not_rebooted", f"It did not reboot. Its next boot tries {self.turn.target}.")
        elif state == "trial" and waited > RETURN_SECONDS:
            raise Problem(409, "on_trial", f"The trial of {self.turn.target} does not end.")
        elif state not in ("armed", "trial"):
            raise Problem(409, "fell_back", f"Release {self.turn.target} failed its trial or was withdrawn.")

    def _rejoin(self) -> str | None:
        """The judge excuses a locked CA. But the next node must not leave while this one cannot serve."""
        faults = [f"{check.name}: {check.detail}" for check in self_test(self.ctx).checks if not check.ok]
        if faults:
            raise Problem(409, "self_test_failed", f"It runs {self.turn.target}, but fails its self-test: {faults[0]}")
        if self.turn.progress["rejoins"]:
            status = cluster.status(self.ctx)
            if status.state in ("draining", "drained"):
                cluster.rejoin(self.ctx)
            if status.state not in ("serving", "off"):
                if self._waited() > REJOIN_SECONDS:
                    raise Problem(409, "not_serving", f"It runs {self.turn.target}, but is {status.state}.")
                return None
        return f"It runs {self.turn.target}."

    def _slot(self) -> FirmwareSlot:
        return next(slot for slot in firmware(self.agent).slots if slot.name == self.turn.progress["slot"])

    def _enter(self, phase: str, detail: str, **progress: object) -> None:
        self.turn.save(detail, phase=phase, since=self._now(), **progress)

    def _waited(self) -> float:
        return self._now() - float(self.turn.progress["since"])

    def _now(self) -> float:
        with self.ctx.sessions() as db:
            return service.now(db).timestamp()


def upgrade(ctx: Context, turn: Turn) -> str | None:
    if ctx.system_socket is None:
        raise DoesNotApply("It is not an appliance.")
    return Upgrade(ctx, turn, Agent(ctx.system_socket)).advance()


PROCEDURES = [
    Procedure("firmware", upgrade, catches_up=False, patience_seconds=RETURN_SECONDS, kept_for_retry=("rejoins",))
]
