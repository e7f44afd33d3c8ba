"""Resolve the matrix into images, keys and tags. Needs no engine and no network."""

import argparse
from typing import Any

from rocm_images.adapters.project_files import load_project
from rocm_images.cli import options
from rocm_images.cli.output import print_json, print_table
from rocm_images.core.image import Image
from rocm_images.core.plan import make_plan


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_shared(parser)


def _lock_state(image: Image) -> str:
    return "stale" if image.lock_is_stale else "locked" if image.lock else "unlocked"


def _describe(image: Image, tags: list[str]) -> dict[str, Any]:
    return {
        "id": image.id,
        "vllm": image.vllm,
        "rocm": image.rocm,
        "target": image.target,
        "gfx": image.gfx,
        "stack": image.stack_name,
        "lock": _lock_state(image),
        "key": image.key,
        "kernel_key": image.kernel_key,
        "patches": [patch.name for patch in image.patches],
        "components": list(image.components),
        "environment": image.environment,
        "scenarios": {target: list(names) for target, names in image.required.items()},
        "tags": tags,
    }


def run(args: argparse.Namespace) -> int:
    plan = make_plan(load_project(args.matrix))
    images, tags = plan.select(args.only), plan.expected_tags()
    if args.json:
        print_json({"images": [_describe(image, tags[image.id]) for image in images]})
        return 0
    print_table(
        ["image", "key", "lock", "patches", "aliases"],
        (
            [
                image.id,
                image.key[:8],
                _lock_state(image),
                str(len(image.patches)),
                " ".join(tag for tag in tags[image.id][1:] if tag != image.id),
            ]
            for image in images
        ),
    )
    return 0
