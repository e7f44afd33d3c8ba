"""Record the base digest and hashed packages of each stack in images/locks/. Needs no engine."""

import argparse

from rocm_images.build.locking import lock_path, make_lock, write_lock
from rocm_images.cli import options
from rocm_images.cli.output import print_json, print_table
from rocm_images.cli.reporter import Reporter
from rocm_images.common.errors import InputError, RocmImagesError, worst_exit_code
from rocm_images.plan.image import Image
from rocm_images.plan.lockfile import lock_name
from rocm_images.plan.planner import make_plan
from rocm_images.store.workspace import Workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_shared(parser)


def _refresh(
    workspace: Workspace, name: str, images: list[Image], reporter: Reporter, dry_run: bool
) -> dict[str, str]:
    with reporter.stage(name, "lock") as progress:
        lock = make_lock(workspace, images, progress)
    status = "unchanged" if lock == images[0].lock else "would-change" if dry_run else "written"
    if status == "written":
        write_lock(lock_path(workspace, name), lock)
    packages = len(lock.conda) + len(lock.stack) + len(lock.python)
    packages += sum(len(component.packages) for component in (lock.components or {}).values())
    base = lock.base_digest or "not recorded, since --base-image stands in for it"
    return {"status": status, "detail": f"{packages} packages; base {base}"}


def run(args: argparse.Namespace) -> int:
    workspace = options.workspace_from(args)
    if workspace.project.bundled:
        raise InputError("the bundled matrix is read-only", "Run 'rocm-images init DIR' first.")
    plan = make_plan(workspace.project)
    # A lock covers all of a stack's targets, whichever of them --only names.
    groups: dict[str, list[Image]] = {
        lock_name(image.vllm, image.stack_name): [] for image in plan.select(args.only)
    }
    for image in plan.images:
        groups.get(lock_name(image.vllm, image.stack_name), []).append(image)
    rows, errors = [], []
    with Reporter(workspace.settings.state) as reporter:
        for name, images in groups.items():
            try:
                outcome = _refresh(workspace, name, images, reporter, args.dry_run)
            except RocmImagesError as error:
                reporter.failure(name, error)
                errors.append(error)
                outcome = {"status": "failed", "detail": error.message}
            rows.append({"name": name, "path": str(lock_path(workspace, name)), **outcome})
    if args.json:
        print_json({"locks": rows})
    else:
        print_table(
            ["lock", "status", "detail"], ([r["name"], r["status"], r["detail"]] for r in rows)
        )
    return worst_exit_code(errors)
