"""A backport: a diff under DEP-3-style headers that say where it belongs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from rocm_images.core.diff import FileDiff, Kind, parse_diff
from rocm_images.core.errors import InputError, suggest
from rocm_images.core.hashing import fingerprint

MAX_BYTES = 8 * 1024 * 1024

VLLM_HEADER = "Applies-To-vLLM"
ROCM_HEADER = "Applies-To-ROCm"
TARGETS_HEADER = "Applies-To-Targets"
_OWN_HEADERS = ("Format", "Scenario", VLLM_HEADER, ROCM_HEADER, TARGETS_HEADER)
_READ_HEADERS = {name.lower() for name in (*_OWN_HEADERS, "Subject", "Origin")}

_DIFF_START = re.compile(r"^(diff --git |--- \S.*\n\+\+\+ )", re.MULTILINE)
_HEADER = re.compile(r"([A-Za-z][A-Za-z-]*):[ \t]*(.*)")


@dataclass(frozen=True)
class Patch:
    name: str
    """The file name without .patch."""
    patch_set: str
    source: str
    """The file, for messages."""
    preamble: str
    """All text above the diff."""
    diff: str
    files: tuple[FileDiff, ...]
    subject: str
    origin: str
    vllm: SpecifierSet
    rocm: SpecifierSet | None
    targets: tuple[str, ...]
    """gfx names or globs, family names and `cpu`. Empty for every target."""
    scenario: str | None

    @cached_property
    def kinds(self) -> frozenset[Kind]:
        return frozenset(kind for file in self.files for kind in file.kinds)

    @property
    def needs_compile(self) -> bool:
        return Kind.KERNEL in self.kinds

    @property
    def python_only(self) -> bool:
        return self.kinds <= {Kind.PYTHON, Kind.UNUSED}

    @cached_property
    def digests(self) -> dict[Kind, str]:
        """A hash of its changes per kind of file, so that each layer's key takes only its own."""
        return {
            kind: fingerprint([file.text for file in self.files if kind in file.kinds])
            for kind in self.kinds
        }

    def is_for(self, names: Sequence[str]) -> bool:
        return not self.targets or any(fnmatchcase(n, glob) for n in names for glob in self.targets)

    def why_not_selected(self, vllm: str, rocm: str | None, names: Sequence[str]) -> str | None:
        """None if it is meant for an image. `names` are the image's gfx and families, or `cpu`."""
        if not self.vllm.contains(Version(vllm).base_version):
            return f"vLLM {vllm} is outside {self.vllm}"
        if self.rocm is not None and rocm is None:
            return f"it is for ROCm {self.rocm}, and the image has no ROCm"
        if self.rocm is not None and rocm and not self.rocm.contains(Version(rocm).base_version):
            return f"ROCm {rocm} is outside {self.rocm}"
        if not self.is_for(names):
            return f"it is for {', '.join(self.targets)} only"
        return None


class _Headers:
    """The 'Name: value' lines of a preamble. An indented line continues the one above."""

    def __init__(self, preamble: str, source: str) -> None:
        self.source = source
        self.values: dict[str, str] = {}
        self.lines: dict[str, int] = {}
        current = None
        for number, line in enumerate(preamble.split("\n"), 1):
            if match := _HEADER.fullmatch(line.rstrip()):
                current = self._add(match[1], match[2], number)
            elif current and line[:1].isspace() and line.strip():
                self.values[current] += " " + line.strip()
            else:
                current = None

    def _add(self, name: str, value: str, number: int) -> str:
        key, first = name.lower(), self.lines.get(name.lower())
        self.lines[key] = number
        # A misspelt range would silently widen the patch to every image.
        if key.startswith("applies") and key not in _READ_HEADERS:
            raise self.error(name, "unknown header", suggest(name, _OWN_HEADERS))
        if first and key in _READ_HEADERS:
            raise self.error(name, "duplicate header", f"It is already set on line {first}.")
        self.values[key] = value
        return key

    def error(self, name: str, problem: str, hint: str) -> InputError:
        return InputError(
            f"{self.source}:{self.lines.get(name.lower(), 1)}: {name}: {problem}", hint
        )

    def get(self, name: str) -> str:
        return self.values.get(name.lower(), "").strip()

    def required(self, *names: str) -> str:
        for name in names:
            if self.get(name):
                return self.get(name)
        hint = "Add it above the diff, or let 'rocm-images patches import' write the headers."
        raise self.error(names[0], "this header is required", hint)

    def versions(self, name: str) -> SpecifierSet:
        text = self.required(name)
        try:
            return SpecifierSet(text)
        except InvalidSpecifier as error:
            hint = "Write it like '>=0.23,<0.25' or '==0.23.*'."
            raise self.error(name, f"{text!r} is not a version range", hint) from error


def parse_patch(text: str, name: str, patch_set: str, source: str) -> Patch:
    start = _DIFF_START.search(text)
    preamble, diff = (text[: start.start()], text[start.start() :]) if start else (text, "")
    diff = diff if diff.endswith("\n") else diff + "\n"
    files = parse_diff(diff, source)
    headers = _Headers(preamble, source)
    if headers.get("Format") not in ("", "1"):
        raise headers.error("Format", "this version reads format 1", "Upgrade vllm-rocm-images.")
    targets = tuple(headers.get(TARGETS_HEADER).lower().replace(",", " ").split())
    return Patch(
        name=name,
        patch_set=patch_set,
        source=source,
        preamble=preamble,
        diff=diff,
        files=files,
        subject=headers.required("Subject", "Description"),
        origin=headers.required("Origin", "Author", "From"),
        vllm=headers.versions(VLLM_HEADER),
        rocm=headers.versions(ROCM_HEADER) if headers.get(ROCM_HEADER) else None,
        targets=() if "all" in targets else targets,
        scenario=headers.get("Scenario").lower() or None,
    )


def header_error(patch: Patch, header: str, problem: str, hint: str) -> InputError:
    """An error that points at one of the patch's headers."""
    return _Headers(patch.preamble, patch.source).error(header, problem, hint)
