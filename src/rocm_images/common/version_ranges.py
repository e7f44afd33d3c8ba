"""Ranges of vLLM releases, as scenarios and triage switches name them."""

from contextlib import suppress
from typing import Annotated

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator

from rocm_images.common.validation import invalid


def _check_range(text: str) -> str:
    with suppress(InvalidSpecifier):
        if SpecifierSet(text):
            return text
    hint = "Write it in quotes, like '>=0.23,<0.25' or '==0.23.*'."
    raise invalid(f"{text[:80]!r} is not a version range", hint)


VersionRange = Annotated[str, AfterValidator(_check_range)]


def in_range(release: str | None, versions: str | None) -> bool:
    """An unknown release is in every range, so that nothing is left out on a guess."""
    if release is None or versions is None:
        return True
    return SpecifierSet(versions).contains(release, prereleases=True)
