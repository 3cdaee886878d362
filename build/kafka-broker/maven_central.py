"""Prints where this machine gets Maven Central: the mirror in Maven's settings, if they name one."""

import os
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

CENTRAL = "https://repo.maven.apache.org/maven2"
SETTINGS = [
    Path.home() / ".m2/settings.xml",
    Path(os.environ.get("MAVEN_HOME", "/usr/share/maven"), "conf/settings.xml"),
    Path("/etc/maven/settings.xml"),
]


def mirrors():
    """The repositories and the address of each, the user's first."""
    for file in filter(Path.is_file, SETTINGS):
        try:
            settings = ElementTree.parse(file)
        except ElementTree.ParseError as error:
            sys.exit(f"{file}: {error}")
        for mirror in settings.iterfind("{*}mirrors/{*}mirror"):
            repositories = {name.strip() for name in mirror.findtext("{*}mirrorOf", "").split(",")}
            url = re.sub(r"\$\{env\.(\w+)\}", lambda name: os.environ.get(name[1], ""), mirror.findtext("{*}url", ""))
            yield repositories, url.strip().rstrip("/")


by_name = [url for of, url in mirrors() if of == {"central"}]
by_pattern = [url for of, url in mirrors() if of & {"central", "*", "external:*"} and "!central" not in of]
print([*by_name, *by_pattern, CENTRAL][0])
