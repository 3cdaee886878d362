"""How a module of verbs declares them."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from string import Formatter
from typing import Any

from margay_mgmt.ctl import inputs, profile
from margay_mgmt.ctl.client import Client, segment
from margay_mgmt.ctl.output import Output

type Argument = Callable[[argparse.ArgumentParser], object]
type Handler = Callable[[Call], None]


def arg(name: str, help: str | None = None, **options: Any) -> Argument:
    return lambda parser: parser.add_argument(*name.split(), help=help, **options)


def flag(name: str, help: str) -> Argument:
    return arg(name, help, action="store_true")


SETTINGS = arg("settings", "a value is JSON, text, @FILE, or - to be asked", nargs="*", metavar="KEY=VALUE")
LIMIT = arg("-n --limit", "how many at most (50)", type=int, default=50)
OUTPUT = arg("-o --output", "a file to write, instead of standard output", default="-", metavar="FILE")
NODE = arg("--node", "only those of this node of a fleet")
YES = flag("--yes", "do not ask")


@dataclass
class Call:
    args: argparse.Namespace
    out: Output

    @cached_property
    def api(self) -> Client:
        return Client(profile.load(self.args.profile), self.out)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return inputs.settings(self.args.settings)

    def path(self, template: str) -> str:
        """Fills `{name}` with the argument `name`."""
        return template.format(**{name: segment(getattr(self.args, name)) for name in _placeholders(template)})


@dataclass
class Command:
    """A word with a handler, with verbs under it, or both: the handler then runs when no verb is given."""

    name: str
    help: str
    arguments: tuple[Argument, ...] = ()
    handler: Handler | None = None
    verbs: list["Command"] = field(default_factory=list)

    def verb(self, name: str, help: str, *arguments: Argument, default: bool = False) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.verbs.append(Command(name, help, arguments, handler))
            if default:
                self.handler, self.arguments = handler, arguments
            return handler

        return add

    def plain(self, name: str, help: str, request: str, columns: str = "", default: bool = False) -> None:
        """A verb that is one request, such as `DELETE /users/{name}`, and shows the answer."""
        method, template = request.split()

        @self.verb(name, help, *map(arg, _placeholders(template)), default=default)
        def run(call: Call) -> None:
            answer = call.api.slowly("Waiting", method, call.path(template))
            if answer is None:
                call.out.done({}, "Done.")
            else:
                call.out.show(answer, columns.split())

    def fill(self, parser: argparse.ArgumentParser, common: argparse.ArgumentParser) -> None:
        for argument in self.arguments:
            argument(parser)
        parser.set_defaults(handler=self.handler, usage=parser.print_help)
        if self.verbs:
            choices = parser.add_subparsers(metavar="COMMAND")
            for verb in self.verbs:
                verb.fill(
                    choices.add_parser(verb.name, help=verb.help, description=verb.help, parents=[common]), common
                )


def command(name: str, help: str, *arguments: Argument) -> Callable[[Handler], Command]:
    return lambda handler: Command(name, help, arguments, handler)


def _placeholders(template: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(template) if name]
