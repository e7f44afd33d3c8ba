"""How each component is built for an image's targets, and which ones its scenarios need."""

from collections.abc import Iterator, Mapping

from rocm_images.plan.image import CarriedComponent, Requirements
from rocm_images.plan.matrix import AITER, COMPONENTS, FLASH_ATTENTION, ImageGroup, Matrix
from rocm_images.plan.project import Project

TRITON_SWITCH = "FLASH_ATTENTION_TRITON_AMD_ENABLE"

_COMPONENT_BUILDER = "components/build-wheel"


def _aiter(matrix: Matrix, group: ImageGroup, gfx: tuple[str, ...]) -> CarriedComponent | None:
    """vLLM itself keeps AITER off on other GPUs, so a family image may mix them in."""
    served = tuple(name for name in gfx if matrix.targets[name].aiter)
    prebuilt = matrix.stacks[group.stack].args.get("AITER_PREBUILD_KERNELS") != "0"
    return CarriedComponent(gfx=served, compiled=prebuilt) if served else None


def _flash_attention(
    matrix: Matrix, group: ImageGroup, gfx: tuple[str, ...]
) -> CarriedComponent | None:
    """vLLM uses it wherever it finds the package, so one back end must serve every target."""
    source = matrix.vllm[group.vllm].flash_attention
    assert source is not None
    if source.gfx is None:
        return CarriedComponent(gfx=gfx, compiled=all(name.startswith("gfx9") for name in gfx))
    if set(gfx) <= set(source.gfx):
        return CarriedComponent(gfx=gfx, compiled=True)
    if set(gfx) <= set(source.triton_gfx):
        return CarriedComponent(gfx=gfx, compiled=False)
    return None


def plan_components(
    matrix: Matrix, group: ImageGroup, gfx: tuple[str, ...]
) -> dict[str, CarriedComponent]:
    """Those of the group's components that have code for these targets."""
    planners = {AITER: _aiter, FLASH_ATTENTION: _flash_attention}
    planned = {str(name): planners[name](matrix, group, gfx) for name in group.components}
    return {name: component for name, component in planned.items() if component}


def component_environment(components: Mapping[str, CarriedComponent]) -> dict[str, str]:
    """flash-attention picks its back end by a variable when it is imported."""
    if FLASH_ATTENTION in components and not components[FLASH_ATTENTION].compiled:
        return {TRITON_SWITCH: "TRUE"}
    return {}


def unmet_needs(
    project: Project,
    group: ImageGroup,
    required: Requirements,
    components: Mapping[str, CarriedComponent],
) -> Iterator[str]:
    """Says which required scenario needs a component that the image lacks."""
    recipe = project.recipes[f"stacks/{project.matrix.stacks[group.stack].recipe}"]
    # Any other recipe takes its components from its base, which a plan cannot see into.
    if _COMPONENT_BUILDER not in recipe:
        return
    for gfx, scenarios in required.items():
        for scenario in scenarios:
            for need in project.scenario_needs.get(scenario, ()):
                carried = need in components and gfx in components[need].gfx
                if need in COMPONENTS and not carried:
                    yield f"{scenario} needs {need} on {gfx}"
