"""Layer sizes, as registries state their limits: in powers of ten."""

import re
from dataclasses import dataclass

from rocm_images.common.errors import InputError

# GitHub's registry takes no larger layer.
DEFAULT_LIMIT = 10 * 1000**3

_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) *(?:([kmgt])(i?))?b?")


@dataclass(frozen=True)
class Layers:
    sizes: tuple[int, ...]
    """In bytes, lowest layer first."""
    compressed: bool


def parse_size(text: str) -> int:
    if match := _SIZE.fullmatch(text.strip().lower()):
        scale: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
        if size := round(float(match[1]) * scale):
            return size
    raise InputError(f"{text[:80]!r} is not a size", "Write it like '10GB', '500MB' or '8GiB'.")


def format_size(size: int) -> str:
    for unit, scale in (("GB", 1000**3), ("MB", 1000**2), ("kB", 1000)):
        if size >= scale:
            return f"{round(size / scale, 2 if size < 10 * scale else 1):g} {unit}"
    return f"{size} B"
