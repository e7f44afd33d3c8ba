"""Which of the backports' changed lines can be seen to run, and which did."""

import ast
import json
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

Lines = dict[str, list[int]]


def _lines_with_code(code: CodeType) -> Iterator[int]:
    yield from (line for _, _, line in code.co_lines() if line)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _lines_with_code(constant)


def _function_bodies(node: ast.AST) -> Iterator[int]:
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
        # Triton and numba compile such a function; Python never runs its lines.
        decorators = (ast.unparse(item).partition("(")[0] for item in node.decorator_list)
        if not any(name.endswith("jit") for name in decorators):
            yield from range(node.body[0].lineno, (node.end_lineno or 0) + 1)
    elif isinstance(node, ast.Lambda):
        yield from range(node.body.lineno, (node.end_lineno or 0) + 1)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _function_bodies(child)


def measurable_lines(path: Path, changed: list[int]) -> list[int]:
    """The changed lines that hold code in a function's body. Any other runs on import."""
    try:
        tree = ast.parse(path.read_bytes())
        with_code = set(_lines_with_code(compile(tree, str(path), "exec")))
    except (OSError, SyntaxError, ValueError):
        return changed  # They will never be seen to run, which is the truth.
    return sorted(with_code.intersection(_function_bodies(tree), changed))


class LineWatch:
    """The runner's end of the files that hook/sitecustomize.py reads and writes."""

    def __init__(self, folder: Path, site_packages: str, changed: Lines) -> None:
        root = Path(site_packages)
        self.measurable = {name: measurable_lines(root / name, changed[name]) for name in changed}
        self._slots = [(name, line) for name, lines in self.measurable.items() for line in lines]
        self._hits = folder / "hits"
        self._hits.write_bytes(bytes(len(self._slots)))
        watched = [(str((root / name).resolve()), line) for name, line in self._slots]
        (folder / "watched.json").write_text(json.dumps(watched))

    def take(self) -> Lines:
        """The lines that ran, in any process, since the last call."""
        with self._hits.open("r+b") as stream:
            hits = stream.read()
            stream.seek(0)
            stream.write(bytes(len(hits)))
        ran: Lines = {}
        for (name, line), hit in zip(self._slots, hits, strict=True):
            if hit:
                ran.setdefault(name, []).append(line)
        return ran
