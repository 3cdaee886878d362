"""An appliance for the console's tests: the real stack, margay-system and margay-firmware on a scratch tree.

The browser reaches the stack over loopback, whatever address the agent sets.
"""

import contextlib
import uuid

from lab.console import Console
from lab.process import wait_for
from lab.scratch_box import ScratchBox
from margay_system.network.clients import Client

# The kernel's boot id would outlast the reboots that a test plays.
NEW_BOOT = 'mount --bind "$0/boot-id" /proc/sys/kernel/random/boot_id\n'
OWN_PORTS = """mount -t tmpfs none /run/netns
touch "$0/own-network"
ip netns add cables
for port in eth0 eth1 eth2; do ip link add $port type veth peer name $port netns cables; done
ip -n cables link set eth0 up
ip -n cables link set eth1 up
"""
UNTIL_THE_AGENT_ENDS = 'exec tail --pid="$PPID" -f /dev/null'


class ConsoleAppliance(Console):
    def __init__(self, box, stack, tabs, has_ports):
        super().__init__(stack, tabs)
        self.box, self._has_ports, self._agent = box, has_ports, None

    def switch_on(self, cut_off=False):
        """An agent that is `cut_off` cannot reach the API, so a trial stays undecided."""
        self.box.write("boot-id", f"{uuid.uuid4()}\n")
        kinds = ["--mount", "--net", "--uts"] if cut_off or self._has_ports else ["--mount"]
        script = NEW_BOOT + (OWN_PORTS if self._has_ports else "") + 'exec "$@"'
        self._agent = self.box.serve(["unshare", *kinds, "sh", "-ec", script, self.box.root])

    def switch_off(self):
        if self._agent:
            self._agent.stop()

    def wait_asked(self, verb):
        """Until the agent has asked init for `reboot` or `poweroff`."""
        wait_for(lambda: self.box.calls("systemctl") == [f"systemctl --no-block {verb}"], f"the {verb}")
        self.box.write("calls", "")

    def boot(self, slot, version, cut_off=False):
        """The stack runs on meanwhile, so what it published is put back."""
        assert not self._has_ports, "the boot runs outside the namespaces, and would set up this machine's network"
        published = self.box.paths.stack.read_text()
        self.switch_off()
        self.box.restart_into(slot, version)
        self.box.write(self.box.paths.stack, published)
        self.switch_on(cut_off)


@contextlib.contextmanager
def open_appliance(folder, new_stack, tabs, has_ports=False):
    """Only with `has_ports` does the agent set up a network, in namespaces of its own."""
    box = ScratchBox(folder / "box")
    for client in ("busybox", "chronyd"):
        box.stand_in(client, UNTIL_THE_AGENT_ENDS)
    with new_stack(state=box.paths.state, system_socket=box.paths.socket) as stack:
        appliance = ConsoleAppliance(box, stack, tabs, has_ports)
        try:
            appliance.switch_on()
            yield appliance
        finally:
            appliance.switch_off()
            # The cluster's agent, with its BIRD, outlives the one that started it.
            Client(box.paths.run / "network", "cluster").keep(None, list)
