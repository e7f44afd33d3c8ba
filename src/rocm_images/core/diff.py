"""What a git-style diff touches, and which part of an image each file feeds."""

import codecs
import re
from dataclasses import dataclass
from enum import StrEnum

from unidiff import PatchedFile, PatchSet, UnidiffParseError

from rocm_images.core.errors import InputError

_SPECIAL_MODE = re.compile(r"^(?:(?:new|old|deleted)(?: file)? mode|index \S+) 1[26]0000$", re.M)


class Kind(StrEnum):
    PYTHON = "python"
    """Under vllm/: ships in the backports layer."""
    KERNEL = "kernel"
    """Feeds the compiler."""
    PACKAGING = "packaging"
    """Decides how the Python side is installed, or what it depends on."""
    UNUSED = "unused"
    """Tests, docs and anything else that reaches no image."""


def kind_of(path: str) -> Kind:
    top = path.partition("/")[0]
    if top == "vllm":
        return Kind.PYTHON
    if top in ("csrc", "cmake", "CMakeLists.txt"):
        return Kind.KERNEL
    if top in ("setup.py", "pyproject.toml", "MANIFEST.in", "requirements"):
        return Kind.PACKAGING
    return Kind.PACKAGING if path == "tools/build_rust.py" else Kind.UNUSED


@dataclass(frozen=True)
class FileDiff:
    old_path: str | None
    """None for a new file."""
    new_path: str | None
    """None for a deleted file."""
    text: str

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for path in (self.old_path, self.new_path) if path))

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset(map(kind_of, self.paths))


def _tree_path(name: str, source: str) -> str | None:
    if name == "/dev/null":
        return None
    if name.startswith('"'):
        name = codecs.escape_decode(name[1:-1].encode())[0].decode(errors="replace")
    prefix, _, path = name.partition("/")
    unsafe = any(part.lower() in ("", ".", "..", ".git") for part in path.split("/"))
    if prefix in ("", "..") or unsafe or re.search(r"[\\\x00-\x1f]", path):
        raise InputError(
            f"{source}: unsafe path {name!r}",
            "Paths must stay inside vLLM's source tree, as in a/vllm/file.py and b/vllm/file.py.",
        )
    return path


def _file_diff(file: PatchedFile, source: str) -> FileDiff:
    header = str(file.patch_info or "")
    if file.is_binary_file or "GIT binary patch" in header:
        raise InputError(
            f"{source}: changes the binary file {file.path}",
            "A backport must be reviewable text; leave that file out.",
        )
    if _SPECIAL_MODE.search(header):
        raise InputError(
            f"{source}: {file.path} is a symbolic link or a submodule",
            "A link could lead outside the source tree; patch regular files only.",
        )
    return FileDiff(
        _tree_path(file.source_file, source), _tree_path(file.target_file, source), str(file)
    )


def parse_diff(text: str, source: str) -> tuple[FileDiff, ...]:
    try:
        files = PatchSet(text)
    except UnidiffParseError as error:
        raise InputError(
            f"{source}: the diff is damaged: {str(error).strip()[:200]}",
            "Export it again; an editor or mailer may have cut or wrapped lines.",
        ) from error
    if not files:
        raise InputError(
            f"{source}: holds no diff", "Add the output of 'git diff' below the headers."
        )
    return tuple(_file_diff(file, source) for file in files)
