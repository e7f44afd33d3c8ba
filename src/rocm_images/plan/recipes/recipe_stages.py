"""Which stages and files of a recipe feed one of its stages, so that no other enters its key.

Wherever that is in doubt, a stage or file counts.
"""

import re
from collections.abc import Iterable
from functools import cache

from rocm_images.plan.project import Files

_STAGE_START = re.compile(r"^(?=[ \t]*FROM[ \t])", re.IGNORECASE | re.MULTILINE)
_STAGE_NAME = re.compile(r"\s*FROM\s.*\sAS\s+(\S+)", re.IGNORECASE)
_COMMENT = re.compile(r"^[ \t]*#(?!\s*(syntax|escape)\s*=).*\n", re.MULTILINE)
_STAGE_USED = re.compile(r"(?:^\s*FROM\s+(?:--\S+\s+)*|\bfrom=)([^\s,]+)", re.IGNORECASE)
_MOUNT = re.compile(r"--mount=(\S+)")
_COPY_OF_CONTEXT = re.compile(r"^\s*(COPY|ADD)\s(?!.*--from=)", re.IGNORECASE | re.MULTILINE)


@cache
def _split(dockerfile: bytes) -> tuple[str, dict[str, str]]:
    """The text above the first stage, and each stage's by its name, without comments."""
    text = _COMMENT.sub("", dockerfile.decode(errors="replace"))
    head, *stages = _STAGE_START.split(text)
    named = {}
    for number, stage in enumerate(stages):
        match = _STAGE_NAME.match(stage)
        named[match[1].lower() if match else str(number)] = stage.strip()
    return head.strip(), named


def has_stage(recipe: Files, name: str) -> bool:
    return name in _split(recipe.get("Dockerfile", b""))[1]


def _stages_behind(stages: dict[str, str], goals: Iterable[str]) -> set[str] | None:
    """The goals and all that they build on. None if only the builder could tell."""
    found: set[str] = set()
    waiting = list(goals)
    while waiting:
        name = waiting.pop().lower()
        if "$" in name or name.isdigit():
            return None
        if name in stages and name not in found:
            found.add(name)
            waiting += _STAGE_USED.findall(stages[name])
    return found


def _sees_unnamed_files(text: str, recipe: Files) -> bool:
    for mount in _MOUNT.findall(text):
        options = dict(option.partition("=")[::2] for option in mount.split(","))
        of_context = "from" not in options and options.get("type", "bind") == "bind"
        if of_context and options.get("source", options.get("src")) not in recipe:
            return True
    return _COPY_OF_CONTEXT.search(text) is not None


def feeding(recipe: Files, *goals: str) -> Files:
    """The recipe without the stages and files that these stages cannot see."""
    head, stages = _split(recipe.get("Dockerfile", b""))
    behind = _stages_behind(stages, goals)
    if not behind:
        return recipe
    text = "\n".join([head, *(stage for name, stage in stages.items() if name in behind)])
    sees_all = _sees_unnamed_files(text, recipe)
    files = {name: content for name, content in recipe.items() if sees_all or name in text}
    return {**files, "Dockerfile": text.encode()}
