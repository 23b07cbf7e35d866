"""The errors that users are meant to see."""


class GdynError(ValueError):
    """Bad input. The message is one line that names the cause and the cure; the command prints it alone."""


class WriteError(GdynError):
    """A file could not be written, as on a full disk or in a read-only folder."""


def require(condition: object, message: str) -> None:
    """Refuse with `message` unless `condition` holds."""
    if not condition:
        raise GdynError(message)
