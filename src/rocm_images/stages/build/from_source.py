"""Builds a planned image from vLLM's source."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime

from rocm_images.adapters.bake import bake
from rocm_images.adapters.patch_changes import changes_of
from rocm_images.adapters.sources import source_tree
from rocm_images.core.diff import Kind
from rocm_images.core.errors import InputError
from rocm_images.core.image import Image
from rocm_images.core.keys import changed_inputs
from rocm_images.core.labels import ImageFacts, base_of
from rocm_images.core.progress import Progress
from rocm_images.core.records import BuildRecord, Material
from rocm_images.stages.build.backports import backports_targets, files_of_kind, with_patches
from rocm_images.stages.build.base_image import Base, resolve_base
from rocm_images.stages.build.contexts import scratch_contexts
from rocm_images.stages.build.outputs import build_record
from rocm_images.stages.build.parts import Parts, find_parts
from rocm_images.stages.build.targets import PartTargets
from rocm_images.stages.workspace import Workspace

_SUPPORTED = re.compile(rb'set\(HIP_SUPPORTED_ARCHS\s+"([^"]*)"')


def _inputs_note(image: Image) -> str:
    return f"inputs.{image.id}"


def _require_supported(image: Image, cmake_lists: bytes) -> None:
    listed = _SUPPORTED.search(cmake_lists)
    supported = listed[1].decode().split(";") if listed else image.gfx
    if dropped := [gfx for gfx in image.gfx if gfx not in supported]:
        raise InputError(
            f"vLLM {image.vllm} does not support {', '.join(dropped)}: CMake would drop it",
            f"Remove it from the matrix entry. This release has {', '.join(supported)}.",
        )


def _base(workspace: Workspace, image: Image, parts: Parts) -> Base:
    """Staged parts keep the base that they were built on, wherever its tag points today."""
    for digest in parts.staged.values():
        if stored := workspace.store.describe(digest, staged=True):
            name, base_digest = base_of(stored.labels)
            needed = parts.missing and resolve_base(workspace, image).reference
            return Base(name, base_digest, needed or "")
    return resolve_base(workspace, image)


def _materials(image: Image, commits: Mapping[str, str]) -> tuple[Material, ...]:
    git = {
        **image.components,
        "triton_kernels": image.release.triton_kernels if image.rocm else None,
    }
    return (
        Material(
            name="vllm", uri=f"pkg:pypi/vllm@{image.vllm}", digest={"sha256": image.release.sha256}
        ),
        *(
            Material(
                name=name,
                uri=f"git+{source.repository}@{source.revision}",
                digest={"gitCommit": commits[name]} if name in commits else {},
            )
            for name, source in git.items()
            if source
        ),
    )


def _facts(image: Image, base: Base) -> ImageFacts:
    return ImageFacts(
        id=image.id,
        key=image.key,
        vllm=image.vllm,
        rocm=image.rocm,
        target=image.target,
        gfx=image.gfx,
        stack=image.stack.recipe,
        locked=image.lock is not None,
        extensions=image.extensions,
        base_name=base.name,
        base_digest=base.digest,
    )


def _describe(workspace: Workspace, image: Image, parts: Parts) -> str:
    work = f"build {', '.join(parts.missing)} and" if parts.missing else "build only"
    before = workspace.store.load_note(_inputs_note(image))
    changed = changed_inputs(before, image.inputs) if before else []
    return f"{work} the backports layer" + (f" (changed: {', '.join(changed)})" if changed else "")


@contextmanager
def _planner(
    workspace: Workspace, image: Image, parts: Parts, progress: Progress
) -> Iterator[PartTargets]:
    """Everything that can refuse a build happens here, before any compile."""
    tree = source_tree(workspace.settings, image.vllm, image.release.sha256, progress)
    changes = changes_of(tree, image.patches)
    patched = changes.files.get("CMakeLists.txt")
    _require_supported(
        image, patched.content if patched else (tree / "CMakeLists.txt").read_bytes()
    )
    base = _base(workspace, image, parts)
    with scratch_contexts() as contexts:
        yield PartTargets(workspace, image, parts, base, tree, changes, contexts, progress)


def build_shared(workspace: Workspace, image: Image, progress: Progress) -> bool:
    """Whether there was anything to build."""
    parts = find_parts(workspace.store, image, "shared")
    if parts.missing:
        with _planner(workspace, image, parts, progress) as planner:
            bake(workspace.settings, planner.contexts.folder, planner.all(), progress)
    return bool(parts.missing)


def pending(workspace: Workspace, image: Image) -> str:
    return _describe(workspace, image, find_parts(workspace.store, image))


def build(workspace: Workspace, image: Image, progress: Progress) -> BuildRecord:
    started, parts = datetime.now(UTC), find_parts(workspace.store, image)
    with _planner(workspace, image, parts, progress) as planner:
        progress.status(f"will {_describe(workspace, image, parts)}")
        targets = planner.all() | backports_targets(
            workspace,
            planner.contexts,
            base=planner.context_of("unpatched"),
            site_packages=image.site_packages,
            files=files_of_kind(planner.changes, Kind.PYTHON),
            facts=with_patches(_facts(image, planner.base), planner.changes),
            environment=image.environment,
            tag=image.tag,
        )
        bake(workspace.settings, planner.contexts.folder, targets, progress)
    workspace.store.save_note(_inputs_note(image), image.inputs)
    materials = _materials(image, planner.commits)
    return build_record(workspace, image, started, planner.base, materials)
