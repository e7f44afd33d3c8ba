"""Makes the lock that the images of one vLLM release on one stack share."""

import json
from collections.abc import Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from rocm_images.adapters.files import write_atomically
from rocm_images.adapters.patch_changes import changes_of
from rocm_images.adapters.project_files import LOCKS_DIR
from rocm_images.adapters.registry.client import Client
from rocm_images.adapters.resolvers import resolve_conda, resolve_python
from rocm_images.adapters.sources import source_tree
from rocm_images.core.errors import InputError
from rocm_images.core.image import Image
from rocm_images.core.lock import Lock, LockedPackage, lock_inputs, lock_name
from rocm_images.core.progress import Progress
from rocm_images.stages.build import pins
from rocm_images.stages.build.base_image import site_override
from rocm_images.stages.workspace import Workspace

_STACK_PROVIDES = ("torch", "torchvision", "torchaudio", "triton", "rocm", "amdsmi")


def _targets(images: Sequence[Image]) -> tuple[str, ...]:
    return tuple(sorted({gfx for image in images for gfx in image.gfx}))


def _amd_requirements(images: Sequence[Image]) -> list[str]:
    stack = images[0].stack
    devices = [f"device-{gfx}" for gfx in _targets(images)]
    extras, local = f"[{','.join(devices)}]", f"+rocm{stack.rocm}"
    return [
        f"rocm[{','.join(['libraries', 'devel', *devices])}]=={stack.rocm}",
        f"torch{extras}=={stack.torch}{local}",
        f"torchvision{extras}=={stack.torchvision}{local}",
        f"torchaudio=={stack.torchaudio}{local}",
        *([f"triton=={stack.triton}"] if stack.triton else []),
        # `rocm` is a source distribution, and this builds it.
        "setuptools",
    ]


def _base_digest(workspace: Workspace, image: Image) -> str | None:
    """A site's stand-in for the base is not what other sites would get, so it is not recorded."""
    if site_override(workspace.settings, image.stack):
        return None
    if digest := Client(workspace.settings.ca_bundle).resolve(image.stack.base):
        return digest
    raise InputError(f"the base image {image.stack.base} does not exist", "Correct 'base'.")


def _python_versions(packages: dict[str, LockedPackage]) -> dict[str, str]:
    versions = {}
    for name, package in packages.items():
        try:
            versions[name.strip("_")] = str(Version(package.version))
        except InvalidVersion:
            continue
    return versions


def make_lock(workspace: Workspace, images: Sequence[Image], progress: Progress) -> Lock:
    settings, image = workspace.settings, images[0]
    stack = image.stack
    inputs = {lock_inputs(each.release, stack, each.patches) for each in images}
    if len(inputs) > 1:
        raise InputError(
            f"the images of {lock_name(image.vllm, image.stack_name)} patch vLLM's packaging "
            "in different ways, so one lock cannot serve them",
            "Apply that patch to all of them, or give its targets a stack of their own.",
        )
    base_digest = _base_digest(workspace, image)
    conda: dict[str, LockedPackage] = {}
    amd: dict[str, LockedPackage] = {}
    if stack.conda:
        progress.status("resolving conda packages")
        conda = resolve_conda(settings, pins.wanted_conda(image))
    if stack.index:
        progress.status("resolving AMD's packages")
        wanted = {"image.txt": "\n".join(_amd_requirements(images)).encode()}
        amd = resolve_python(
            settings, wanted, python=stack.python, index=settings.rocm_index or stack.index
        )
    tree = source_tree(settings, image.vllm, image.release.sha256, progress)
    progress.status("resolving vLLM's dependencies")
    python = resolve_python(
        settings,
        pins.wanted_requirements(image, tree, changes_of(tree, image.patches)),
        python=stack.python,
        index=settings.pypi_index,
        excluded=_STACK_PROVIDES,
        preferred=_python_versions(conda | amd),
    )
    return Lock(
        inputs=inputs.pop(),
        base_digest=base_digest,
        gfx=_targets(images),
        conda=conda,
        stack=amd,
        python=python,
    )


def lock_path(workspace: Workspace, name: str) -> Path:
    return workspace.project.root / LOCKS_DIR / f"{name}.json"


def write_lock(path: Path, lock: Lock) -> None:
    """One line per package, so that a refresh makes a readable diff."""
    entries = []
    for key, value in lock.model_dump(exclude_none=True).items():
        text = json.dumps(value)
        if isinstance(value, dict) and value:
            rows = (f"    {json.dumps(name)}: {json.dumps(pin)}" for name, pin in value.items())
            text = "{\n" + ",\n".join(rows) + "\n  }"
        entries.append(f'  "{key}": {text}')
    write_atomically(path, ("{\n" + ",\n".join(entries) + "\n}\n").encode())
