"""The errors that the tool reports, one class per exit code."""

from collections.abc import Iterable
from difflib import get_close_matches


class RocmImagesError(Exception):
    """Says what happened and where; `hint` says what to try, and `detail` quotes a log."""

    exit_code = 1

    def __init__(self, message: str, hint: str = "", detail: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.detail = detail


class CheckFailedError(RocmImagesError):
    """The work ran, and the image, patch or build is at fault."""

    exit_code = 1


class InputError(RocmImagesError):
    """A file, flag or setting is wrong."""

    exit_code = 2


class UnavailableError(RocmImagesError):
    """The work could not run here: no engine, no such GPU, a registry that is down."""

    exit_code = 3


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the nearest choice, or lists the choices if none is near."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower()[:200], by_lowercase, n=1):
        return f"Did you mean '{by_lowercase[nearest[0]]}'?"
    listed = list(by_lowercase.values())
    if not listed:
        return "None is defined."
    return f"Choose from: {', '.join(listed[:20])}{', ...' if len(listed) > 20 else '.'}"
