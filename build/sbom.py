"""Writes a CycloneDX bill of materials: the crates, Python libraries and npm packages that a release holds.

It needs only cargo and the standard library, so it also runs where the FreeBSD image is built.
"""

import argparse
import base64
import json
import re
import subprocess
import tomllib
import uuid
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any
from urllib.parse import quote

CHECKOUT = Path(__file__).resolve().parents[1]
CONSOLE = CHECKOUT / "src/webui"
PURL_TYPES = {"debian": "deb/debian", "freebsd": "generic/freebsd"}
IMPORT = re.compile(r"""(?:from|import)\s*\(?['"]((?:@[\w.-]+/)?[\w-][\w.-]*)""")
# Anything else is free text, which a validator would refuse as an expression.
SPDX_EXPRESSION = re.compile(r"\(*[\w.+-]+\)*( (AND|OR|WITH) \(*[\w.+-]+\)*)*")

type Component = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--libraries", type=Path, required=True, help="the folder of the API's Python libraries")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--version", help="the release's, if not that of Cargo.toml")
    parser.add_argument("--system", nargs=2, metavar=("debian|freebsd", "FILE"), help="an image's packages")
    parser.add_argument("--base-system", metavar="TAG", help="the tag of FreeBSD's source, which is no package")
    arguments = parser.parse_args()
    project = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["workspace"]["package"]
    parts = [*crates(), *python_libraries(arguments.libraries), *console_packages()]
    if arguments.system:
        parts += system_packages(arguments.system[0], Path(arguments.system[1]))
    if arguments.base_system:
        release = arguments.base_system.rpartition("/")[2]
        parts.append(component("generic", "freebsd", release, "BSD-2-Clause") | {"type": "operating-system"})
    product = component("generic", "margay", arguments.version or project["version"], project["license"])
    product["type"] = "firmware" if arguments.system else "application"
    arguments.out.write_text(json.dumps(bill(product, parts), indent=1) + "\n")


def bill(product: Component, parts: list[Component]) -> dict[str, Any]:
    """The same parts always give the same bytes."""
    listed = sorted({part["purl"]: part for part in parts}.values(), key=lambda part: part["purl"])
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, json.dumps([product, listed])).urn,
        "version": 1,
        "metadata": {"component": product},
        "components": listed,
        "dependencies": [{"ref": product["purl"], "dependsOn": [part["purl"] for part in listed]}],
    }


def component(kind: str, name: str, version: str, licence: str | None = None, **hashes: str) -> Component:
    purl = f"pkg:{kind}/{quote(name)}@{quote(version, safe=':')}"
    part: Component = {"type": "library", "bom-ref": purl, "name": name, "version": version, "purl": purl}
    if licence:
        is_expression = SPDX_EXPRESSION.fullmatch(licence)
        part["licenses"] = [{"expression": licence} if is_expression else {"license": {"name": licence}}]
    if hashes:
        part["hashes"] = [{"alg": f"SHA-{key.removeprefix('sha')}", "content": value} for key, value in hashes.items()]
    return part


def crates() -> Iterator[Component]:
    """Those that the programs link on this platform, and the OpenSSL that one of them compiles."""
    command = ["cargo", "tree", "--locked", "--workspace", "--edges=normal,no-proc-macro", "--prefix=none"]
    tree = subprocess.run([*command, "--format={p}|{l}"], cwd=CHECKOUT, check=True, stdout=subprocess.PIPE, text=True)
    locked = {(p["name"], p["version"]): p for p in tomllib.loads((CHECKOUT / "Cargo.lock").read_text())["package"]}
    for name, version, licence in re.findall(r"^(\S+) v([^\s|]+).*\|(.*?)(?: \(\*\))?$", tree.stdout, re.MULTILINE):
        # The project's own crates have no checksum.
        if checksum := locked[name, version].get("checksum"):
            yield component("cargo", name, version, re.sub(r" ?/ ?", " OR ", licence), sha256=checksum)
    (source,) = (crate for crate in locked.values() if crate["name"] == "openssl-src")
    yield component("cargo", "openssl-src", source["version"], "MIT OR Apache-2.0", sha256=source["checksum"])
    version = source["version"].partition("+")[2]
    yield component("generic", "openssl", version, "Apache-2.0") | {
        "cpe": f"cpe:2.3:a:openssl:openssl:{version}:*:*:*:*:*:*:*"
    }


def python_libraries(folder: Path) -> Iterator[Component]:
    libraries = list(distributions(path=[str(folder)]))
    if not libraries:
        raise SystemExit(f"--libraries: {folder} holds no Python library")
    for library in libraries:
        part = component("pypi", re.sub(r"[-_.]+", "-", library.name).lower(), library.version, licence_of(library))
        if bundled := {inner["bom-ref"]: inner for inner in bundled_in(library, part["purl"])}:
            part["components"] = [bundled[key] for key in sorted(bundled)]
        yield part


def licence_of(library: Distribution) -> str | None:
    metadata = library.metadata
    classes = [line.rpartition(" :: ")[2] for line in metadata.get_all("Classifier", []) if line.startswith("License")]
    written = metadata.get("License-Expression") or metadata.get("License") or ""
    # Some put the whole text there.
    return written if written and "\n" not in written else ", ".join(classes) or None


def bundled_in(library: Distribution, owner: str) -> Iterator[Component]:
    """What a wheel declares that it has compiled in (PEP 770), without its builder's addresses and paths."""
    files = library.files or []
    declared = [file for file in files if file.parent.name == "sboms" and file.suffix == ".json"]
    for file in declared:
        for inner in json.loads(file.read_text()).get("components", []):
            purl = re.split(r"[?#]", inner.get("purl", ""))[0]
            if purl and not purl.startswith("pkg:pypi/") and inner.get("scope") != "excluded":
                kept = {key: inner[key] for key in ("name", "version") if key in inner}
                yield {"type": "library", "bom-ref": f"{owner}|{purl}", **kept, "purl": purl}
    # Shared libraries that the wheel's builder compiled itself are not declared.
    for file in files:
        if file.parent.name.endswith(".libs"):
            yield {"type": "file", "bom-ref": f"{owner}|{file.name}", "name": file.name}


def console_packages() -> Iterator[Component]:
    """Those that its sources import, and all that they depend on. The bundler may leave some of the latter out."""
    locked = json.loads((CONSOLE / "package-lock.json").read_text())["packages"]

    def find(name: str, user: str) -> str:
        while (place := f"{user}/node_modules/{name}".lstrip("/")) not in locked:
            if not user:
                raise SystemExit(f"the console's package-lock.json lacks {name}")
            user = user.rpartition("/node_modules/")[0]
        return place

    def needs(place: str) -> list[str]:
        entry = locked[place]
        peers = entry.get("peerDependencies", {}).keys() - entry.get("peerDependenciesMeta", {}).keys()
        return [find(name, place) for name in (*entry.get("dependencies", {}), *peers)]

    sources = (file for file in (CONSOLE / "src").rglob("*") if file.suffix in (".ts", ".svelte", ".css"))
    imported = {name for file in sources for name in IMPORT.findall(file.read_text(encoding="utf-8"))}
    for place in closure((find(name, "") for name in imported & locked[""]["devDependencies"].keys()), needs):
        entry = locked[place]
        algorithm, _, digest = entry["integrity"].partition("-")
        hashes = {algorithm: base64.b64decode(digest).hex()}
        yield component("npm", place.rpartition("node_modules/")[2], entry["version"], entry.get("license"), **hashes)


def closure(start: Iterable[str], needs: Callable[[str], list[str]]) -> set[str]:
    found: set[str] = set()
    waiting = list(start)
    while waiting:
        if (next_one := waiting.pop()) not in found:
            found.add(next_one)
            waiting += needs(next_one)
    return found


def system_packages(system: str, listing: Path) -> Iterator[Component]:
    """Each line is a name, perhaps with an architecture, and a version."""
    for name, version in map(str.split, listing.read_text().splitlines()):
        yield component(PURL_TYPES[system], name.partition(":")[0], version)


if __name__ == "__main__":
    main()
