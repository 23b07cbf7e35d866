"""`gdyn label`."""

import argparse
import inspect
import json
from typing import Any

import docstring_parser

from lightning_gdyn.labelling.api import check_outputs, label
from lightning_gdyn.labelling.options import NOT_OPTIONS
from lightning_gdyn.runtime.parser import OneLineParser
from lightning_gdyn.runtime.processes import is_rank_zero
from lightning_gdyn.settings import require_saved
from lightning_gdyn.sources import Dataset, Tables
from lightning_gdyn.stored.migration import migrated_config


class _Parser(OneLineParser):
    migrated = staticmethod(migrated_config)


def command(name: str, args: list[str]) -> None:
    options = parse_options(name, args, label, out="predictions.csv")
    expected = label(**options).attrs["expected"]
    if is_rank_zero():
        print(json.dumps(expected))


def parse_options(name: str, args: list[str], call: Any, out: str) -> dict[str, Any]:
    """The arguments of a `call` that reads tables, and by default writes to `out`."""
    parser = _Parser(prog=f"gdyn {name}", description=call.__doc__.partition("\n")[0])
    _add_options(parser, call, Tables, Dataset)
    parser.add_argument("--config", action="config", help="A YAML file of these options, such as RUN/label.yaml.")
    parser.set_defaults(out=out)
    options = parser.instantiate(parser.parse_args(args)).as_dict()
    require_saved(options)
    repeated = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--edges", "--nodes"):
        repeated.add_argument(flag, action="append", default=[])
    options |= {flag: tables for flag, tables in vars(repeated.parse_known_args(args)[0]).items() if len(tables) > 1}
    check_outputs(options["out"], options.get("report"), list(map(str, options.pop("config", None) or ())))
    return options


def _add_options(parser: OneLineParser, *callables: Any) -> None:
    """A flag for each argument. jsonargparse's own way looks `Tables` up in the package, which imports Lightning."""
    taken = set(NOT_OPTIONS)
    for each in callables:
        helps = {entry.arg_name: entry.description for entry in docstring_parser.parse(each.__doc__).params}
        for name, argument in inspect.signature(each).parameters.items():
            if name not in taken and argument.kind is not argument.VAR_KEYWORD:
                need = {"required": True} if argument.default is argument.empty else {"default": argument.default}
                parser.add_argument(f"--{name}", type=argument.annotation, help=helps[name], **need)
                taken.add(name)
