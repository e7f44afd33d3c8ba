"""Show which image gets which patch, and why."""

import argparse
from collections.abc import Sequence
from typing import Any

from rocm_images.cli import patch_options
from rocm_images.cli.output import print_json, print_text
from rocm_images.cli.patch_output import cost_of, patch_fields
from rocm_images.patchfile.patch import Patch
from rocm_images.plan.image import Image
from rocm_images.plan.patch_selection import scope_of, series_of, why_not_in, with_sets
from rocm_images.plan.planner import make_plan
from rocm_images.plan.project import Project
from rocm_images.plan.project_files import load_project


def add_arguments(parser: argparse.ArgumentParser) -> None:
    patch_options.add_sets(parser, "as the matrix says")


def _describe(project: Project, images: Sequence[Image], patch: Patch) -> dict[str, Any]:
    reasons = {image.id: why_not_in(project, image, patch) for image in images}
    takers = [name for name, reason in reasons.items() if reason is None]
    return patch_fields(patch) | {
        "state": "selected" if takers else "not-selected",
        "images": takers,
        "not_selected": {name: reason for name, reason in reasons.items() if reason},
    }


def _print(patch: Patch, described: dict[str, Any]) -> None:
    lines = [
        ("subject", patch.subject),
        ("origin", patch.origin),
        ("for", scope_of(patch)),
        ("cost", cost_of(patch)),
        ("proof", f"the scenario {patch.scenario}" if patch.scenario else "no scenario"),
    ]
    takers = described["images"] or ["no image"]
    lines += [("" if index else "in", name) for index, name in enumerate(takers)]
    by_reason: dict[str, list[str]] = {}
    for name, reason in described["not_selected"].items():
        by_reason.setdefault(reason, []).append(name)
    for index, (reason, names) in enumerate(by_reason.items()):
        which = names[0] if len(names) == 1 else f"{len(names)} images"
        lines.append(("" if index else "not in", f"{which}: {reason}"))
    print_text(f"{patch.patch_set}/{patch.name}")
    print_text("".join(f"  {label:8} {text}\n" for label, text in lines))


def run(args: argparse.Namespace) -> int:
    project = with_sets(load_project(args.matrix), args.sets)
    images, series = make_plan(project).select(args.only), series_of(project, args.sets)
    described = [_describe(project, images, patch) for patch in series]
    if args.json:
        print_json({"patches": described})
    elif not series:
        print_text(f"There is no patch in {project.patches_dir}.")
    else:
        for patch, fields in zip(series, described, strict=True):
            _print(patch, fields)
    return 0
