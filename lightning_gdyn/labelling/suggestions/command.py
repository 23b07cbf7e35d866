"""`gdyn suggest`."""

from lightning_gdyn.labelling.label_command import parse_options
from lightning_gdyn.labelling.suggestions.api import suggest


def command(name: str, args: list[str]) -> None:
    suggest(**parse_options(name, args, suggest, out="suggestions.csv"))
