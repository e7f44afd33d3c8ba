"""Results, on standard output."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from rocm_images.common.text import printable

_COLOURS = {
    "32": ("passed", "published", "built", "ok", "applies", "exercised"),
    "31": ("failed", "conflicts", "withdrawn", "missing", "stale"),
    "33": ("not-tested", "untested", "not-exercised", "warning", "unavailable"),
}
_COLOUR_OF = {word: code for code, words in _COLOURS.items() for word in words}


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2))


def print_text(text: str) -> None:
    print(printable(text))


def print_note(text: str) -> None:
    """For what is no result: advice and warnings."""
    print(printable(text), file=sys.stderr)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Cells are never cut, since tags get copied from them. Only the last column wraps."""
    table = [[heading.upper() for heading in headings]]
    table += [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
    indent = sum(widths) + 2 * len(widths)
    terminal = sys.stdout.isatty()
    room = shutil.get_terminal_size().columns - indent if terminal else 0
    coloured = terminal and not os.environ.get("NO_COLOR")

    def paint(cell: str) -> str:
        code = _COLOUR_OF.get(cell.strip())
        return f"\033[{code}m{cell}\033[0m" if coloured and code else cell

    for *cells, last in table:
        if room >= 30:
            lines = textwrap.wrap(last, room, break_long_words=False, break_on_hyphens=False)
            last = ("\n" + " " * indent).join(lines)
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        print("  ".join(map(paint, [*padded, last])).rstrip())
