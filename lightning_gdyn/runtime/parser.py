"""A parser whose every refusal is one line.

This is the only file that leans on more than a library's public interface: on the wording of jsonargparse's errors, on
its table of options, and on how it parses a nested class. `tests/runs/test_refusals.py` fails if any of these changes.
"""

import re
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, NoReturn
from unittest.mock import patch

import yaml
from jsonargparse import ArgumentParser, Namespace, _typehints
from jsonargparse._typehints import discard_prior_init_args
from jsonargparse.typing import Path_fr

from lightning_gdyn.errors import GdynError

# jsonargparse parses each nested class with a parser of its own, so a message may hold an inner one of ours.
KEY = re.compile(r'^(?:Parser key "([\w.]+)"[^:]*|--([\w.]+)): ?')
INNER_HINT = re.compile(r" See .* --\S*help( NAME)?\.$")
UNKNOWN_CLASS = "Expected a dot import path"
GIVEN = re.compile(r"Got value: (\w+)$", re.MULTILINE)
# A value that fits none of several types gets a heading, and then a reason after the name of each type.
HEADING = re.compile(r"Expected type: .*\n\s*Subtype errors:")
TYPE_NAME = re.compile(r"^\s*- (?:(?!Parser|Expected|--)[\w\[\]|,. ]+: )?")
LIST_OF_FORMS = re.compile(r"Subclass types expect one of:.*?\(implicit class_path\)", re.DOTALL)
NOISE = ("Known subclasses:", "Expected a path but")
# Reasons that start so say nothing to a user.
REWORDED = {
    ("Expected an instantiatable class", "Not a valid subclass of", "argument of type 'NoneType'"): (
        "Name a class before its options: in YAML as `class_path`, with the options under `init_args`"
    ),
    ("Expected type: dict",): "Give a mapping, as in '{key: value}'",
    ("Expected config to be a mapping",): "A config must be a YAML mapping, with keys such as `model` and `data`",
}


class OneLineParser(ArgumentParser):
    """Reports a mistake as the flag, the reason and where to look, without the page of usage."""

    _given: Any = MappingProxyType({})  # The config that is being parsed.

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        keys: list[str] = []
        reasons = []
        for line in HEADING.sub("", LIST_OF_FORMS.sub("", message)).splitlines():
            line = INNER_HINT.sub("", TYPE_NAME.sub("", line).strip())
            while key := KEY.match(line):
                keys += (key[1] or key[2]).split(".")
                line = line[key.end() :]
            if line.strip("^") and not line.startswith(NOISE):
                reasons.append(line)
        keys = [key for key in dict.fromkeys(keys) if key != "init_args"]
        reason = " ".join(dict.fromkeys(reasons)).rstrip(".")
        reason = next((better for starts, better in REWORDED.items() if reason.startswith(starts)), reason)
        if unknown := reason.startswith(UNKNOWN_CLASS):
            given = GIVEN.search(message)
            reason = f"No class is named {given[1] if given else 'so'}. Give an import path{self._choices(keys)}"
        flag = f"--{'.'.join(keys)}: " if keys else ""
        has_own_help = keys and not unknown and f"--{keys[0]}.help" in self._option_string_actions
        hint = f"--{keys[0]}.help NAME" if has_own_help else "--help"
        raise GdynError(f"{flag}{reason}. See {self.prog} {hint}.") from ex

    def parse_args(self, args: Any = None, *others: Any, **kwargs: Any) -> Any:
        if "namespace" in kwargs and args:  # jsonargparse hands a nested class's parser `null` as Python spells it.
            args = [re.sub(r"^([^=]*)=None$", r"\1=null", arg) for arg in args]
        with patch.object(_typehints, "discard_prior_init_args", _keeping_options):
            return super().parse_args(args, *others, **kwargs)

    def parse_object(self, obj: Any, *args: Any, **kwargs: Any) -> Any:
        self._given = obj
        try:
            return super().parse_object(obj, *args, **kwargs)
        finally:
            self._given = {}

    def get_defaults(self, *args: Any, **kwargs: Any) -> Any:
        """jsonargparse would hand a default class's options to the class that replaces it, over that one's own."""
        defaults = super().get_defaults(*args, **kwargs)
        for key in vars(defaults):
            default, given = _class_path(defaults[key]), _class_path(self._given.get(key))
            if default and given and default != given:
                defaults[key] = None
        return defaults

    def migrated(self, config: Any, path: Any) -> Any:
        """What to parse in the place of the `config` in a file."""
        return config

    def parse_path(self, path: Any, *args: Any, **kwargs: Any) -> Any:
        """A config is UTF-8 everywhere. jsonargparse would read it in the locale's encoding, such as cp1252."""
        file, written = Path(path), None
        with suppress(OSError, yaml.YAMLError):  # The parser words those errors.
            written = yaml.safe_load(file.read_bytes())
        if (migrated := self.migrated(written, path)) != written:
            return self.parse_string(yaml.safe_dump(migrated, sort_keys=False), file.name, *args, **kwargs)
        if not file.is_file() or file.read_bytes().isascii():
            return super().parse_path(path, *args, **kwargs)
        try:
            text = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise GdynError(f"{path} is not utf-8 text. Save it in that encoding.") from error
        with Path_fr(file).relative_path_context():
            return self.parse_string(text, file.name, *args, **kwargs)

    def instantiate(self, *args: Any, **kwargs: Any) -> Any:
        """Build the classes of a config. A constructor's own refusal comes through as it was written."""
        try:
            return super().instantiate(*args, **kwargs)
        except (TypeError, ValueError) as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, GdynError):
                cause = cause.__cause__
            if cause:
                raise GdynError(str(cause)) from error
            self.error(str(error), error)

    def _choices(self, keys: list[str]) -> str:
        action = self._option_string_actions.get(f"--{'.'.join(keys)}")
        known = getattr(action, "extra_help", str)()
        names = re.findall(r"lightning_gdyn\.(?:\w+\.)*(\w+)", known)
        return f", or one of: {', '.join(sorted(names))}" if names else ""


def _keeping_options(parser: Any, earlier: Any, named: Any, mode: str | None = None) -> None:
    """A class that replaces another keeps the chosen options that it has too. jsonargparse has no such default."""
    if not mode and earlier and earlier["class_path"] != named["class_path"]:
        earlier = Namespace(class_path=None, init_args=earlier.get("init_args"))  # As if they came without a class.
    discard_prior_init_args(parser, earlier, named, mode)


def _class_path(value: Any) -> str | None:
    return value.get("class_path") if isinstance(value, Namespace | dict) else None
