"""The files of a vLLM release, from a folder, an archive, the matrix or the package index."""

import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rocm_images.core.errors import InputError
from rocm_images.core.progress import Progress
from rocm_images.stages.workspace import Workspace

_SOURCE_HINT = "Give a vLLM checkout, an unpacked release, or a file such as vllm-0.23.0.tar.gz."


def _extract(sdist: Path, wanted: Callable[[str], bool], destination: Path) -> None:
    """Reading past the other files is several times faster than unpacking them."""
    is_vllm = False
    try:
        with tarfile.open(sdist) as archive:
            for member in archive:
                path = member.name.removeprefix("./").partition("/")[2]
                is_vllm = is_vllm or path.startswith("vllm/")
                if not (member.isfile() and wanted(path)):
                    continue
                if {"", ".", "..", ".git"} & {*path.lower().split("/")}:
                    raise InputError(f"{sdist}: unsafe path {member.name!r}", _SOURCE_HINT)
                (destination / path).parent.mkdir(parents=True, exist_ok=True)
                with (destination / path).open("wb") as copy:
                    shutil.copyfileobj(archive.extractfile(member), copy)  # type: ignore[misc]
                (destination / path).chmod(0o755 if member.mode & 0o100 else 0o644)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(f"{sdist}: not a whole source archive", _SOURCE_HINT) from error
    if not is_vllm:
        raise InputError(f"{sdist}: holds no folder 'vllm'", _SOURCE_HINT)


@contextmanager
def release_files(
    workspace: Workspace,
    vllm: str,
    source: Path | None,
    wanted: Callable[[str], bool],
    progress: Progress,
) -> Iterator[Path]:
    """A tree that holds at least the wanted paths, and must only be read."""
    if source is None:
        source = _download(workspace, vllm, progress)
    if source.is_file():
        with tempfile.TemporaryDirectory(prefix="rocm-images-") as folder:
            _extract(source, wanted, Path(folder))
            yield Path(folder)
    elif (source / "vllm").is_dir():
        yield source
    else:
        problem = "holds no folder 'vllm'" if source.exists() else "does not exist"
        raise InputError(f"{source}: {problem}", _SOURCE_HINT)
