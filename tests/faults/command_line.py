"""What the scripts of this folder share: their arguments, and the image that they are given."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from rocm_images.cli import options
from rocm_images.cli.reporter import Reporter
from rocm_images.common.progress import Progress
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("image", metavar="IMAGE")
    options.add_matrix(parser)
    options.add_shared(parser, *options.SMOKE)
    return parser


@contextmanager
def opened(
    args: argparse.Namespace, stage: str
) -> Iterator[tuple[Workspace, ImageUnderTest, Progress]]:
    workspace = options.workspace_from(args)
    with (
        Reporter(workspace.settings.state) as reporter,
        reporter.stage(stage, "benchmark") as progress,
    ):
        image = workspace.engine.fetch(args.image, progress)
        yield workspace, ImageUnderTest.of(workspace, image), progress
