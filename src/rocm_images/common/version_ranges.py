"""Ranges of releases, as patches, scenarios and triage switches name them."""

from typing import Annotated

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator

from rocm_images.common.validation import invalid


def parse_range(text: str) -> SpecifierSet | None:
    """None if the text is no range, or an empty one."""
    try:
        return SpecifierSet(text) or None
    except InvalidSpecifier:
        return None


def _check_range(text: str) -> str:
    if parse_range(text):
        return text
    hint = "Write it in quotes, like '>=0.23,<0.25' or '==0.23.*'."
    raise invalid(f"{text[:80]!r} is not a version range", hint)


VersionRange = Annotated[str, AfterValidator(_check_range)]


def in_range(release: str | None, versions: str | None) -> bool:
    """An unknown release is in every range, so that nothing is left out on a guess."""
    if release is None or versions is None:
        return True
    return SpecifierSet(versions).contains(release, prereleases=True)
