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


def as_reported(error: Exception) -> RocmImagesError:
    if isinstance(error, RocmImagesError):
        return error
    if isinstance(error, OSError):
        return UnavailableError(str(error), "Check the path, its permissions and the free space.")
    problem = f"unexpected {type(error).__name__}: {error}"
    return RocmImagesError(problem, "This is a bug. Run again with --debug for a traceback.")


def worst_exit_code(errors: Iterable[RocmImagesError]) -> int:
    """Bad input outranks a failed check, which outranks what could not run."""
    codes = {error.exit_code for error in errors}
    return next((code for code in (2, 1, 3) if code in codes), 0)


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint that names the nearest choice, or lists the choices if none is near."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    word = word.lower()[:200]
    completions = [choice for choice in by_lowercase if choice.startswith(word)]
    if nearest := get_close_matches(word, completions, n=1) or get_close_matches(
        word, by_lowercase
    ):
        return f"Did you mean '{by_lowercase[nearest[0]]}'?"
    listed = list(by_lowercase.values())
    if not listed:
        return "None is defined."
    return f"Choose from: {', '.join(listed[:20])}{', ...' if len(listed) > 20 else '.'}"
