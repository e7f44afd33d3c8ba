"""GitHub Actions' step outputs and job summary. Elsewhere these do nothing."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rocm_images.common.text import printable

_CELL_LENGTH = 500


def _append(variable: str, lines: Iterable[str]) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as stream:
            stream.writelines(f"{line}\n" for line in lines)


def set_outputs(values: Mapping[str, object]) -> None:
    compact = {name: json.dumps(value, separators=(",", ":")) for name, value in values.items()}
    _append("GITHUB_OUTPUT", (f"{name}={value}" for name, value in compact.items()))


def _row(cells: Sequence[str]) -> str:
    """A cell may quote a model, so none of its text may count as Markdown or HTML."""
    texts = (printable(" ".join(cell.split()))[:_CELL_LENGTH] for cell in cells)
    escaped = (re.sub(r"[\\`*_\[\]<>|&~!$@]", lambda m: f"&#{ord(m[0])};", text) for text in texts)
    return f"| {' | '.join(escaped)} |"


def add_summary(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = [_row(headings), "|---" * len(headings) + "|", *map(_row, rows)]
    _append("GITHUB_STEP_SUMMARY", [f"### {title}", "", *table, ""])
