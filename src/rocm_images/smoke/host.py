"""What this machine can test."""

import os
import platform
from collections.abc import Mapping, Sequence

from rocm_images.common.hashing import fingerprint
from rocm_images.evidence.records import TestHost
from rocm_images.gpu import access
from rocm_images.gpu.choice import usable_gpus
from rocm_images.gpu.memory import usable_bytes
from rocm_images.gpu.model import Gpu, best_first, product_name
from rocm_images.gpu.sysfs import driver_version, find_gpus
from rocm_images.plan.matrix import CPU
from rocm_images.smoke.job import Job
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace

ANY_GPU = "AMD"
"""The target of an image that names none, on a machine that has none."""

_OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
CPU_RANKS = 2  # They are only processes, so any machine has room for two.
_CORES_A_GPU_SERVER, _GIB_A_GPU_SERVER = 4, 16
_CORES_A_SHARER, _GIB_A_SHARER = 4 / 3, 10
_SPARE_SHARE = 0.1  # of a card, for the driver and a desktop
_GIB_A_CPU_SERVER, _GIB_FOR_THE_REFERENCE = 7, 8
_CORES_A_REFERENCE, _GIB_A_REFERENCE, _MOST_REFERENCES = 5, 32, 4
_MOST_CPU_SERVERS = 4  # Each uses every core once it has started.


def host_gpus(workspace: Workspace) -> list[Gpu]:
    return best_first(usable_gpus(workspace.settings), workspace.project.matrix)


def gpus_of(workspace: Workspace, target: str) -> list[Gpu]:
    return [gpu for gpu in host_gpus(workspace) if gpu.gfx == target]


def ranks(workspace: Workspace, target: str) -> int:
    """The largest parallel size that this machine offers."""
    return CPU_RANKS if target == CPU else len(gpus_of(workspace, target))


def servers_at_once(workspace: Workspace, gpus: Sequence[Gpu]) -> int:
    """How many servers may run side by side: as the user says, or as cores and memory allow."""
    if workspace.settings.max_servers:
        return int(workspace.settings.max_servers)
    facts = workspace.engine.facts()
    gibibytes = facts.memory_bytes // 2**30
    if gpus:
        room = min(len(gpus), facts.cores // _CORES_A_GPU_SERVER, gibibytes // _GIB_A_GPU_SERVER)
    else:
        room = min(_MOST_CPU_SERVERS, facts.cores, gibibytes // _GIB_A_CPU_SERVER)
    return max(1, room)


def sharers_at_once(workspace: Workspace) -> int:
    """The same for servers that share cards. They are small, and mostly wait for a compiler."""
    facts = workspace.engine.facts()
    gibibytes = facts.memory_bytes / 2**30 - _GIB_FOR_THE_REFERENCE
    room = min(facts.cores / _CORES_A_SHARER, gibibytes / _GIB_A_SHARER)
    return int(workspace.settings.max_servers or max(1, room))


def share_of_a_card(workspace: Workspace, gpus: Sequence[Gpu], gibibytes: float) -> float:
    """How much of the smallest card a server takes. If a size is unknown, it takes all."""
    sysfs, matrix = workspace.settings.sysfs, workspace.project.matrix
    smallest = min(usable_bytes(sysfs, gpu, matrix) for gpu in gpus) / 2**30
    return min(1, gibibytes / smallest / (1 - _SPARE_SHARE)) if smallest else 1


def has_room_for_the_reference(workspace: Workspace, gpus: Sequence[Gpu]) -> bool:
    """Whether the memory holds it beside the servers."""
    each = _GIB_A_GPU_SERVER if gpus else _GIB_A_CPU_SERVER
    needed = servers_at_once(workspace, gpus) * each + _GIB_FOR_THE_REFERENCE
    return workspace.engine.facts().memory_bytes >= needed * 2**30


def references_at_once(workspace: Workspace) -> int:
    """One keeps few cores busy while it loads a model, so a large host runs several."""
    facts = workspace.engine.facts()
    gibibytes = facts.memory_bytes // 2**30
    room = min(facts.cores // _CORES_A_REFERENCE, gibibytes // _GIB_A_REFERENCE, _MOST_REFERENCES)
    return max(1, room)


def _why_overridden(environment: Mapping[str, str], where: str) -> str | None:
    # ROCm also reads a numbered form of the variable, one for each device.
    if any(name.startswith(_OVERRIDE) and value for name, value in environment.items()):
        return f"{_OVERRIDE} is set {where}, so the GPU may not be what it claims"
    return None


def why_misled(subject: ImageUnderTest, job: Job) -> str | None:
    """Says so if the image or the job makes the GPU pass for another."""
    if job.platform != "gpu":
        return None
    in_image = _why_overridden(subject.image.environment, "in the image")
    return in_image or _why_overridden(job.setup.environment, "for the server")


def why_untestable(workspace: Workspace, target: str) -> str | None:
    """Says why this machine cannot test the target, if it cannot. It starts no container."""
    if target == CPU:
        return None
    gpus = gpus_of(workspace, target)
    others = ", ".join(dict.fromkeys(gpu.gfx for gpu in host_gpus(workspace)))
    if not gpus and any(gpu.gfx == target for gpu in find_gpus(workspace.settings.sysfs)):
        return f"--gpus or a variable such as HIP_VISIBLE_DEVICES hides this machine's {target} GPU"
    if not others:
        return f"this machine has no {target} GPU"
    if not gpus:
        return f"this machine has no {target} GPU, only {others}"
    overridden = _why_overridden(os.environ, "on this machine")
    if overridden:
        return overridden
    node = access.missing_node(gpus)
    if node:
        return f"{node} is missing, so no container can use the {target} GPU"
    return None


def why_too_small(workspace: Workspace, gpus: Sequence[Gpu], gibibytes: float | None) -> str | None:
    """Says so if the cards cannot hold a server, which spares the download of its model."""
    sysfs, matrix = workspace.settings.sysfs, workspace.project.matrix
    largest = max((usable_bytes(sysfs, gpu, matrix) for gpu in gpus), default=0) / 2**30
    if gibibytes and 0 < largest < gibibytes:
        return (
            f"it needs {gibibytes:g} GiB of GPU memory, and this GPU has {largest:.1f}: "
            "test on a larger card or partition, or raise an integrated GPU's GTT limit"
        )
    return None


def machine_mark(gpus: Sequence[Gpu]) -> str:
    """A hash that is the same for runs whose speeds can be compared, and gives away no name."""
    cards = sorted({(gpu.device_id, str(gpu.compute_partition)) for gpu in gpus})
    return fingerprint([platform.node(), os.cpu_count(), cards])[:16]


def describe_host(workspace: Workspace, gpus: Sequence[Gpu], reported_name: str = "") -> TestHost:
    """Describes this machine for a record. `reported_name` is what torch called the GPU."""
    if not gpus:
        return TestHost(product="CPU", kernel=platform.release())
    return TestHost(
        product=gpus[0].product or reported_name or product_name(gpus[0]),
        count=len(gpus),
        compute_partition=gpus[0].compute_partition,
        memory_partition=gpus[0].memory_partition,
        kernel=platform.release(),
        driver=driver_version(workspace.settings.sysfs),
    )
