"""The parts of an image that are staged under keys of their own, and which are still to build."""

from collections.abc import Mapping
from dataclasses import dataclass

from rocm_images.common.hashing import fingerprint
from rocm_images.plan.image import Image
from rocm_images.store.protocol import Store

_NEEDS = {
    "unpatched": ("shared", "device", "kernels"),
    "shared": ("runtime", "toolchain"),
    "device": ("runtime", "toolchain"),
    "kernels": ("toolchain",),
    "toolchain": ("runtime",),
    "runtime": (),
}


def part_tags(image: Image) -> dict[str, str]:
    keys = {
        "runtime": image.stack_key,
        "toolchain": image.stack_key,
        "shared": image.shared_key,
        "device": image.device_key,
        "kernels": image.kernel_key,
        "unpatched": image.unpatched_key,
    }
    return {name: f"part-{name}-{key[:32]}" for name, key in keys.items()}


def compiler_cache_tag(image: Image) -> str:
    """Moves with each compile. It ignores patches and recipes, so that their edits find it."""
    return f"part-ccache-{fingerprint([image.stack_name, image.vllm, image.gfx])[:32]}"


@dataclass(frozen=True)
class Parts:
    staged: Mapping[str, str]
    """Digests by part name."""
    missing: tuple[str, ...]
    """In the order of building."""


def find_parts(store: Store, image: Image, goal: str = "unpatched") -> Parts:
    """Looks no further than needed: with the goal staged, no other part matters."""
    tags = part_tags(image)
    staged: dict[str, str] = {}
    missing: list[str] = []

    def visit(name: str) -> None:
        if name in staged or name in missing:
            return
        if digest := store.staged(tags[name]):
            staged[name] = digest
            return
        for needed in _NEEDS[name]:
            visit(needed)
        missing.append(name)

    visit(goal)
    return Parts(staged, tuple(missing))
