"""Drives the system agent's network, inside the namespaces of `lab.appliance`.

With a command after the root folder, it runs that in the dataplane's stack. Otherwise it boots, ticks, and answers
each line `[method, arguments]`.
"""

import json
import sys
import threading
import time
from pathlib import Path

from margay_system.network import Network
from margay_system.settings import SettingsError

notices = []
network = Network(Path(sys.argv[1]), lambda *notice: notices.append(notice))
if sys.argv[2:]:
    network.exec_dataplane(sys.argv[2:])


def tend():
    while True:
        network.tick()
        time.sleep(0.1)


network.start()
threading.Thread(target=tend, daemon=True).start()
for line in sys.stdin:
    method, arguments = json.loads(line)
    try:
        reply = {"result": notices if method == "notices" else getattr(network, method)(*arguments)}
    except SettingsError as error:
        reply = {"refusal": [error.code, error.error, error.field]}
    print(json.dumps(reply), flush=True)
