"""The `gdyn` command. It dispatches on the first word before anything heavy is imported."""

import argparse
import io
import logging
import pkgutil
import sys
from importlib.metadata import version

from lightning_gdyn.errors import GdynError

# Each command's function takes the command's name and its arguments.
COMMANDS = {
    "fit": ("runs.command:run", "Fit a model on a graph, and score its best step on the test nodes"),
    "validate": ("runs.command:run", "Score a checkpoint on the validation nodes"),
    "test": ("runs.command:run", "Score a checkpoint on the test nodes"),
    "predict": ("runs.command:run", "Write a checkpoint's prediction for every node"),
    "label": ("labelling.label_command:command", "Label your own graph, from an edge list and a table of nodes"),
    "suggest": ("labelling.suggestions.command:command", "Choose the nodes to label next"),
    "explain": ("labelling.explain_command:command", "Give the reasons behind predictions"),
    "diagnose": ("workflows.diagnose:command", "Say whether a GNN would help on a graph"),
    "sweep": ("workflows.sweep:command", "Choose among settings on validation, over seeds and splits"),
    "figure": ("workflows.figures:command", "Draw one of the papers' figures"),
    "reproduce": ("papers:command", "Run the papers' tables, and set ours beside them"),
}


def main(argv: list[str] | None = None) -> int:
    args = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # A console in cp1252 lacks the help's equations, and many names.
        sys.stdout.reconfigure(errors="backslashreplace")
    name = _parser().parse_args(args[:1] or ["--help"]).command
    log, handler = logging.getLogger("lightning_gdyn"), logging.StreamHandler()
    log.addHandler(handler)
    try:
        from lightning_gdyn.runtime.isolation import isolated  # It imports PyTorch, which `gdyn --help` does without.

        with isolated():
            log.setLevel(logging.INFO)
            pkgutil.resolve_name(f"lightning_gdyn.{COMMANDS[name][0]}")(name, args[1:])
    except GdynError as error:
        print(f"gdyn: error: {error}", file=sys.stderr)
        return 2
    except (KeyboardInterrupt, SystemExit) as stop:
        if type(stop) is SystemExit:  # Its subclass is Lightning's for SIGTERM, which would look like success.
            raise
        advice = getattr(stop, "__notes__", ["Run the command again to start over."])[-1]
        print(f"gdyn: interrupted. {advice}", file=sys.stderr)
        return 130 if isinstance(stop, KeyboardInterrupt) else 143
    finally:
        log.removeHandler(handler)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gdyn",
        description="Train on a graph without weights, watch a GNN learn, or train it without the graph.",
        epilog="gdyn COMMAND --help lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=version("lightning-gdyn"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
