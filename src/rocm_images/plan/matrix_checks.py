"""Checks that the names in a matrix and its patches lead somewhere."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from packaging.version import Version

from rocm_images.common.errors import suggest
from rocm_images.common.yaml_document import KeyPath
from rocm_images.patchfile.patch import TARGETS_HEADER, Patch, header_error
from rocm_images.plan.matrix import CPU, ImageGroup, Stack
from rocm_images.plan.project import Project

ALL = "all"
_ROCM_RECIPE_KEYS = ("rocm", "index", "torch", "torchvision", "torchaudio")
_RECIPE_KEYS = {"rocm": _ROCM_RECIPE_KEYS, "image": ("rocm",), "cpu": ("conda",)}


def _require(project: Project, path: KeyPath, name: str, what: str, known: Collection[str]) -> None:
    if name not in known:
        raise project.document.error(path, f"unknown {what} '{name}'", suggest(name, known))


def _require_each(
    project: Project, path: KeyPath, names: Iterable[str] | None, what: str, known: Collection[str]
) -> None:
    seen = set()
    for index, name in enumerate(names or ()):
        _require(project, (*path, index), name, what, known)
        if name in seen:
            raise project.document.error((*path, index), f"'{name}' is listed twice", "Remove one.")
        seen.add(name)


def _check_stack(project: Project, path: KeyPath, stack: Stack) -> None:
    recipes = [name.removeprefix("stacks/") for name in project.recipes if "/" in name]
    _require(project, (*path, "recipe"), stack.recipe, "recipe", recipes)
    for key in _RECIPE_KEYS.get(stack.recipe, ()):
        if not getattr(stack, key):
            problem = f"the '{stack.recipe}' recipe needs this key"
            raise project.document.error((*path, key), problem, f"Add '{key}: ...'.")
    if stack.recipe == CPU and stack.rocm:
        problem = "a cpu image cannot carry a ROCm version"
        raise project.document.error((*path, "rocm"), problem, "Remove this key.")


def _takes_overrides(project: Project, stack: Stack, component: str) -> bool:
    """A recipe that builds the component has to mount the pins that it is given."""
    dockerfile = project.recipes[f"stacks/{stack.recipe}"]["Dockerfile"]
    builds_it = f"from={component},".encode() in dockerfile
    return not builds_it or f"{component}-pins".encode() in dockerfile


def _check_group(project: Project, path: KeyPath, group: ImageGroup) -> None:
    matrix, error = project.matrix, project.document.error
    _require(project, (*path, "vllm"), group.vllm, "vLLM release", matrix.vllm)
    _require(project, (*path, "stack"), group.stack, "stack", matrix.stacks)
    _require_each(project, (*path, "patch_sets"), group.patch_sets, "patch set", project.patch_sets)
    _require_each(
        project, (*path, "scenarios"), group.scenarios, "scenario", project.scenario_files
    )
    if not matrix.stacks[group.stack].rocm:
        if group.components or group.targets not in (None, (CPU,)):
            key = "components" if group.components else "targets"
            raise error((*path, key), f"the stack '{group.stack}' has no ROCm", "Remove this key.")
        return
    if group.targets == ():
        raise error((*path, "targets"), "is empty", "List a target, or remove the key to get all.")
    known = [*matrix.targets, *matrix.families, ALL]
    _require_each(project, (*path, "targets"), group.targets, "gfx or family", known)
    for component in group.components:
        if (source := matrix.vllm[group.vllm].component(component)) is None:
            key = component.replace("-", "_")
            hint = f"Add '{key}' with its repository and revision under vllm.{group.vllm}."
            raise error((*path, "components"), f"'{component}' has no pin", hint)
        if source.overrides and not _takes_overrides(
            project, matrix.stacks[group.stack], component
        ):
            problem = f"the stack's recipe would ignore the 'overrides' of {component}"
            hint = "Update your copy of the recipe; 'rocm-images init DIR' writes the current one."
            raise error((*path, "components"), problem, hint)


def _check_patch(project: Project, patch: Patch) -> None:
    targets = [*project.matrix.targets, *project.matrix.families, CPU]
    for glob in patch.targets:
        if not any(fnmatchcase(name, glob) for name in targets):
            problem = f"unknown gfx or family '{glob}'"
            raise header_error(patch, TARGETS_HEADER, problem, suggest(glob, targets))
    if patch.scenario and patch.scenario not in project.scenario_files:
        hint = suggest(patch.scenario, project.scenario_files)
        raise header_error(patch, "Scenario", f"unknown scenario '{patch.scenario}'", hint)


def check_references(project: Project) -> None:
    matrix, scenarios = project.matrix, project.scenario_files
    _require_each(project, ("patch_sets",), matrix.patch_sets, "patch set", project.patch_sets)
    _require_each(project, ("scenarios",), matrix.scenarios, "scenario", scenarios)
    for name, stack in matrix.stacks.items():
        _check_stack(project, ("stacks", name), stack)
    for name, family in matrix.families.items():
        _require_each(
            project, ("families", name, "scenarios"), family.scenarios, "scenario", scenarios
        )
    for name, target in matrix.targets.items():
        _require(project, ("targets", name, "family"), target.family, "family", matrix.families)
        _require_each(
            project, ("targets", name, "scenarios"), target.scenarios, "scenario", scenarios
        )
    for index, group in enumerate(matrix.images):
        _check_group(project, ("images", index), group)
    used = {name for g in matrix.images for name in g.patch_sets or ()} | {*matrix.patch_sets}
    for patch in project.patches:
        if patch.patch_set in used:
            _check_patch(project, patch)


def check_support(project: Project, path: KeyPath, group: ImageGroup, gfx: str) -> None:
    """CMake drops a target that it doesn't know without a word, so the plan refuses it."""
    matrix = project.matrix
    stack, supported = matrix.stacks[group.stack], matrix.vllm[group.vllm].gfx
    least = matrix.targets[gfx].least_rocm
    if supported is not None and gfx not in supported:
        problem = f"vLLM {group.vllm} does not support {gfx}"
    elif least and stack.rocm and Version(stack.rocm) < Version(least):
        problem = f"ROCm {stack.rocm} does not support {gfx}, which needs {least} or later"
    elif stack.gfx is not None and gfx not in stack.gfx:
        problem = f"ROCm {stack.rocm} does not support {gfx}: it has no device packages for it"
    else:
        return
    hint = f"List this entry's targets without {gfx}, or use a release that supports it."
    raise project.document.error(path, problem, hint)
