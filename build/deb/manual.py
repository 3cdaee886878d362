"""Writes a manual page for each command, from its --help and the sections in manual/."""

import argparse
import importlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The others are compiled.
PYTHON_MODULES = {
    "margayctl": "margay_mgmt.ctl.cli",
    "margay-stack": "margay_mgmt.stack.launcher",
    "margay-system": "margay_system.cli",
}
# Term and explanation.
type Entry = tuple[str, str]


@dataclass
class Help:
    words: list[str]
    purpose: str
    usages: list[str]
    entries: list[Entry]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, required=True)
    parser.add_argument("--version", required=True)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    sys.path[:0] = [str(HERE.parents[1] / "src" / folder) for folder in ("mgmt-api", "system")]
    pages = sorted(file.stem for file in (HERE / "manual").glob("*.roff"))
    for name, _, section in (page.rpartition(".") for page in pages):
        if name in PYTHON_MODULES:
            helps = from_parser(importlib.import_module(PYTHON_MODULES[name])._parser(), [name], "")
        else:
            helps = from_program(arguments.programs / name, [name])
        folder = arguments.out / f"man{section}"
        folder.mkdir(parents=True, exist_ok=True)
        lines = page_of(list(helps), section, arguments.version, pages)
        (folder / f"{name}.{section}").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def from_program(program: Path, words: list[str]) -> Iterator[Help]:
    """Reads clap's layout, in which an explanation stands beside its term or further indented below it."""
    text = subprocess.run([program, *words[1:], "--help"], check=True, stdout=subprocess.PIPE, text=True).stdout
    purpose, _, rest = text.partition("Usage: ")
    usages, _, rest = rest.partition("\n\n")
    entries: list[Entry] = []
    verbs = []
    for title, body in re.findall(r"^(\w+):\n((?:(?: .*)?\n)*)", rest, re.MULTILINE):
        for term, explanation in re.findall(r"^ {2,6}(\S+(?: \S+)*)(.*(?:\n+ {7,}.*)*)", body, re.MULTILINE):
            if title != "Commands":
                entries.append((term, explanation))
            elif term != "help":
                verbs.append(term)
    yield Help(words, purpose, usages.splitlines(), entries)
    for verb in verbs:
        yield from from_program(program, [*words, verb])


def from_parser(parser: argparse.ArgumentParser, words: list[str], purpose: str) -> Iterator[Help]:
    """Starting Python for each of hundreds of verbs would take minutes, so this asks argparse itself."""
    formatter = argparse.HelpFormatter(parser.prog)
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    entries = [
        (formatter._format_action_invocation(action), formatter._expand_help(action) if action.help else "")
        for action in parser._actions
        if action not in groups and action.help != argparse.SUPPRESS
    ]
    yield Help(words, parser.description or purpose, [parser.format_usage().removeprefix("usage: ")], entries)
    for group in groups:
        purposes = {choice.dest: choice.help or "" for choice in group._choices_actions}
        for verb, inner in group.choices.items():
            yield from from_parser(inner, [*words, verb], purposes.get(verb, ""))


def page_of(helps: list[Help], section: str, version: str, pages: list[str]) -> Iterator[str]:
    top, *verbs = helps
    name = top.words[0]
    day = time.strftime("%Y-%m-%d", time.gmtime(float(os.environ.get("SOURCE_DATE_EPOCH", time.time()))))
    yield from (f'.TH {name.upper()} {section} {day} "Margay {version}" "Margay Manual"', ".nh", ".ad l")
    yield from (".SH NAME", rf"{name} \- {roff(top.purpose)}", ".SH SYNOPSIS", *synopsis(top))
    yield from (".SH OPTIONS", *listing(top.entries))
    if verbs:
        yield ".SH COMMANDS"
    for verb in verbs:
        yield f'.SS "{roff(" ".join(verb.words))}"'
        yield from [roff(verb.purpose), ".PP"] if verb.purpose.strip() else []
        yield from synopsis(verb)
        yield from listing([entry for entry in verb.entries if not repeats(entry, top)])
    yield (HERE / f"manual/{name}.{section}.roff").read_text(encoding="utf-8").rstrip()
    yield ".SH SEE ALSO"
    yield from (".BR {} ({}),".format(*page.split(".")) for page in pages if page != f"{name}.{section}")
    yield from ("and the manual in", ".IR /usr/share/doc/margay/manual .")


def repeats(entry: Entry, top: Help) -> bool:
    return any(list(map(roff, entry)) == list(map(roff, general)) for general in top.entries)


def synopsis(help: Help) -> list[str]:
    return "\n.br\n".join(rf"\fB{roff(usage)}\fR" for usage in help.usages).splitlines()


def listing(entries: list[Entry]) -> Iterator[str]:
    for term, explanation in entries:
        yield from (".TP", rf"\fB{roff(term)}\fR", roff(explanation))


def roff(text: str) -> str:
    """One line that is printed as it stands, even if it starts like a request."""
    escapes = {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "^": r"\(ha", "~": r"\(ti"}
    return r"\&" + " ".join(text.split()).translate(str.maketrans(escapes))


if __name__ == "__main__":
    main()
