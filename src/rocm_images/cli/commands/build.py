"""Build images into the staging repository. No release tag is given.

Without --only, that is the newest image for this machine's GPU, or the cpu image if it has none.
"""

import argparse

from rocm_images.cli import options, stage_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shared", action="store_true", help="stage only the parts that all targets share"
    )
    options.add_shared(parser)


def run(args: argparse.Namespace) -> int:
    return stage_command.run_on_plan(args, ["share" if args.shared else "build"])
