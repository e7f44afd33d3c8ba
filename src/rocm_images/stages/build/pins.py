"""The package lists that the recipes install from, with or without a lock."""

from collections.abc import Mapping
from pathlib import Path

from rocm_images.adapters.patch_changes import Changes
from rocm_images.core.errors import InputError
from rocm_images.core.image import Image
from rocm_images.core.lock import LockedPackage
from rocm_images.core.project import Files


def _hashed(packages: Mapping[str, LockedPackage]) -> bytes:
    return "".join(
        f"{name}=={package.version}{''.join(f' --hash=sha256:{h}' for h in package.sha256)}\n"
        for name, package in packages.items()
    ).encode()


def wanted_conda(image: Image) -> list[str]:
    return [f"python {image.stack.python}.*", *image.stack.conda]


def stack_pins(image: Image) -> Files:
    conda, lock = wanted_conda(image), image.lock
    if lock and lock.conda:
        conda = [
            f"{n} =={p.version} {p.build}[sha256={p.sha256[0]}]" for n, p in lock.conda.items()
        ]
    return {
        "conda.txt": "\n".join(conda).encode(),
        "stack.txt": _hashed(lock.stack if lock else {}),
    }


def wanted_requirements(image: Image, tree: Path, changes: Changes) -> Files:
    """image.txt, and the patched files from vLLM's requirements/ that it leads to."""
    files = {path.name: path.read_bytes() for path in (tree / "requirements").glob("*.txt")}
    for path, file in changes.files.items():
        if Path(path).parent == Path("requirements"):
            files[Path(path).name] = file.content if file else b""
    chosen = image.stack.requirements
    if chosen and chosen not in files:
        problem = f"vLLM {image.vllm} has no requirements/{chosen}"
        raise InputError(problem, f"Correct 'requirements' in the stack '{image.stack_name}'.")
    lines = [*([f"-r {chosen}"] if chosen else []), *image.stack.packages]
    return {**files, "image.txt": "\n".join([*lines, ""]).encode()}


def requirements(image: Image, tree: Path, changes: Changes) -> Files:
    if image.lock:
        return {"image.txt": _hashed(image.lock.python)}
    return wanted_requirements(image, tree, changes)
