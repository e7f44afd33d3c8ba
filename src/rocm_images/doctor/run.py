"""Looks at everything that a release, or only a server, needs from this machine."""

import os
import platform
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rocm_images.choose.lookup import look_up
from rocm_images.choose.ranking import ImageFilter
from rocm_images.choose.recommendation import PickRequest, pick_for
from rocm_images.choose.report import ImageReport
from rocm_images.common import process
from rocm_images.common.errors import InputError, RocmImagesError, UnavailableError
from rocm_images.common.sizes import GIB
from rocm_images.doctor import cards
from rocm_images.doctor.driver import check_driver
from rocm_images.doctor.engine import check_engine, check_image_space
from rocm_images.doctor.result import HostCheck, Readiness, ok, warning
from rocm_images.engine.bake import buildx_version
from rocm_images.gpu import sysfs
from rocm_images.gpu.model import Gpu, best_first, is_integrated, product_name
from rocm_images.plan.planner import make_plan
from rocm_images.registry.trial import try_writes
from rocm_images.smoke.host import why_untestable
from rocm_images.smoke.scenarios.files import load_scenarios
from rocm_images.sources.resolvers import require_build_extra
from rocm_images.store.in_registry import RegistryStore
from rocm_images.store.workspace import Workspace

_COMFORTABLE_DISK = 40 * GIB

_Checks = dict[str, Callable[[], HostCheck | None]]


def _python(*, builds: bool) -> HostCheck:
    version = sys.version.split()[0]
    try:
        for module in ("uv", "rattler") if builds else ():
            require_build_extra(module)
    except UnavailableError as error:
        return warning(f"{version}; to build, {error.message}", error.hint)
    return ok(version)


def _matrix(workspace: Workspace) -> HostCheck:
    images = make_plan(workspace.project).images
    load_scenarios(workspace.project)
    for image in images:
        image.require_components()
    stale = [image.id for image in images if image.lock_is_stale]
    if stale:
        raise InputError(f"the lock of {stale[0]} is stale", "Run 'rocm-images lock'.")
    return ok(f"{workspace.project.document.source}: {len(images)} images")


def _builder(workspace: Workspace) -> HostCheck:
    version, name = " ".join(buildx_version().split()[1:2]), workspace.settings.builder
    if name and process.run(["docker", "buildx", "inspect", name], timeout=60).returncode:
        raise UnavailableError(f"the builder '{name}' does not answer", "See 'docker buildx ls'.")
    return ok(f"buildx {version}, builder {name or 'default'}")


def _registry(workspace: Workspace, *, builds: bool) -> HostCheck:
    if not workspace.settings.registry:
        return ok("none is set, so images are tagged in the local engine")
    workspace.store.released("doctor")
    if not builds:
        return ok(f"{workspace.store.releases} can be read")
    workspace.store.staged("doctor")
    return ok(f"{workspace.store.releases} and {workspace.store.staging} can be read")


def _registry_writes(workspace: Workspace) -> HostCheck:
    store = RegistryStore.from_settings(workspace.settings)
    found = try_writes(*map(store.client.repository, (store.staging, store.releases)))
    if found:
        return warning("; ".join(found))
    return ok(f"{store.releases} and {store.staging} can be written")


def _gpu(workspace: Workspace, gpus: Sequence[Gpu]) -> HostCheck:
    if not gpus and sysfs.has_amd_card(workspace.settings.sysfs):
        hint = "Run 'sudo modprobe amdgpu', and read 'sudo dmesg | grep -E \"amdgpu|kfd\"'."
        return warning("there is an AMD card, but the driver offers it for no computing", hint)
    if not gpus:
        return warning("no AMD GPU", "ROCm images can be built here, but not tested.")
    kinds = Counter(f"{gpu.gfx} ({product_name(gpu)})" for gpu in gpus)
    detail = ", ".join(f"{count} x {kind}" for kind, count in kinds.items())
    reasons = filter(None, (why_untestable(workspace, gpu.gfx) for gpu in gpus))
    hint = "; ".join(dict.fromkeys(reasons))
    return warning(detail, hint) if hint else ok(detail)


def _existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())


def _disk(workspace: Workspace) -> HostCheck:
    for folder in (workspace.settings.cache, workspace.settings.state):
        if not os.access(_existing(folder), os.W_OK) or not _existing(folder).is_dir():
            raise UnavailableError(f"{folder} cannot be written", "Choose --cache and --state.")
    free = shutil.disk_usage(_existing(workspace.settings.cache)).free
    detail = f"{free / GIB:.0f} GiB free for {workspace.settings.cache}"
    if free < _COMFORTABLE_DISK:
        return warning(detail, "One ROCm image takes about 40 GB to build.")
    return ok(detail)


def _image_to_run(
    workspace: Workspace, gpus: Sequence[Gpu], reference: str | None
) -> ImageReport | None:
    if reference:
        try:
            return look_up(workspace, reference)
        except UnavailableError:
            return look_up(workspace, reference, offline=True)
    try:
        return pick_for(workspace, PickRequest(images=ImageFilter()), gpus).report
    except RocmImagesError:
        return None


def _card_checks(workspace: Workspace, gpus: Sequence[Gpu], image: ImageReport | None) -> _Checks:
    root = workspace.settings.sysfs
    if not gpus:
        return {}

    def gtt() -> HostCheck | None:
        integrated = [gpu for gpu in gpus if is_integrated(gpu, workspace.project.matrix)]
        return cards.check_gtt(integrated[0], root) if integrated else None

    def links() -> HostCheck | None:
        best = best_first(gpus, workspace.project.matrix)[0]
        return cards.check_links([gpu for gpu in gpus if gpu.gfx == best.gfx], root)

    software = platform.release(), sysfs.driver_version(root)
    rocm = image.about.rocm if image else None
    return {
        "devices": partial(cards.check_devices, gpus, root),
        "driver": partial(check_driver, *software, {gpu.gfx for gpu in gpus}, rocm),
        "gtt": gtt,
        "links": links,
        "selinux": partial(cards.check_selinux, root),
    }


def _after_error(name: str, error: RocmImagesError, *, builds: bool) -> HostCheck:
    """A failure, or a warning where this user can do without what was checked."""
    if not builds and name in ("git", "builder"):
        return warning(error.message, "That matters only if you build images.")
    if name == ("devices" if builds else "disk"):
        return warning(error.message, error.hint)
    return HostCheck(Readiness.FAILED, error.message, error.hint, error)


def examine(
    workspace: Workspace, *, write: bool, builds: bool, image: str | None
) -> dict[str, HostCheck]:
    """Runs each check in turn, and gives the results by name. One that fails stops no other.

    The host is held against `image`, or else against the image that `pick` would take. Without
    `builds` it has only to run that image.
    """
    gpus = sysfs.find_gpus(workspace.settings.sysfs)
    report = _image_to_run(workspace, gpus, image)
    checks: _Checks = {
        "python": partial(_python, builds=builds),
        "matrix": partial(_matrix, workspace),
        "git": lambda: ok(process.run(["git", "--version"]).stdout.strip()),
        "engine": lambda: check_engine(workspace.engine.facts(), builds=builds),
        "builder": partial(_builder, workspace),
        "registry": partial(_registry, workspace, builds=builds),
        "gpu": partial(_gpu, workspace, gpus),
        **_card_checks(workspace, gpus, report),
        "disk": partial(_disk, workspace),
    }
    if write:
        checks["registry"] = partial(_registry_writes, workspace)
    if not builds:
        size = report.size if report else None
        checks["disk"] = lambda: check_image_space(workspace.engine.facts(), size)
    results = {}
    for name, check in checks.items():
        try:
            found = check()
        except RocmImagesError as error:
            found = _after_error(name, error, builds=builds)
        if found:
            results[name] = found
    return results
