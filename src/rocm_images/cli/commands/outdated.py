"""List newer vLLM releases, and whether each patch would apply, conflict or retire."""

import argparse

from rocm_images.backports.outlook import newer_releases, outlook_for
from rocm_images.cli import options, patch_options
from rocm_images.cli.output import print_json, print_table, print_text
from rocm_images.cli.patch_output import Notes, trial_fields
from rocm_images.plan.patch_selection import series_of
from rocm_images.plan.planner import make_plan
from rocm_images.sources.sdist import available_versions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    patch_options.add_sets(parser, "all")
    options.add_shared(parser)


def run(args: argparse.Namespace) -> int:
    workspace = options.workspace_from(args)
    images = make_plan(workspace.project).select(args.only)
    built = list(dict.fromkeys(image.vllm for image in images))
    # A dry run downloads no release.
    series = () if args.dry_run else series_of(workspace.project, args.sets)
    hashes = available_versions(workspace.settings)
    newer = {v: outlook_for(workspace, series, v, Notes()) for v in newer_releases(hashes, built)}
    if args.json:
        releases = [
            {
                "vllm": vllm,
                "sha256": hashes[vllm],
                "patches": [
                    trial_fields(o.trial) | {"outlook": o.outlook, "detail": o.detail}
                    for o in outlooks
                ],
            }
            for vllm, outlooks in newer.items()
        ]
        print_json({"matrix": built, "releases": releases})
        return 0
    print_text(f"The matrix has vLLM {', '.join(built)}." + " No release is newer." * (not newer))
    for vllm, outlooks in newer.items():
        print_text(f"\nvLLM {vllm}, sha256 {hashes[vllm]}")
        if outlooks:
            rows = ([o.trial.patch.name, o.outlook, o.detail] for o in outlooks)
            print_table(["patch", "would", "detail"], rows)
    return 0
