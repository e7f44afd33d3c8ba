"""Copy the bundled matrix, recipes, patches and scenarios into a folder, to edit them there."""

import argparse
from pathlib import Path

from rocm_images.cli import options
from rocm_images.cli.output import print_json, print_text
from rocm_images.common.errors import InputError
from rocm_images.common.files import write_file
from rocm_images.plan.project_files import editable_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    options.add_shared(parser)


def _in_the_way(folder: Path, name: str, content: bytes) -> Path | None:
    path = folder / name
    if path.is_symlink() or (
        path.exists() and not (path.is_file() and path.read_bytes() == content)
    ):
        return path
    return next((parent for parent in path.parents if parent.is_file()), None)


def run(args: argparse.Namespace) -> int:
    files = editable_files()
    for name, content in files.items():
        if obstacle := _in_the_way(args.folder, name, content):
            problem = f"{obstacle} exists already, so nothing was written"
            raise InputError(problem, "Choose a new or empty folder.")
    if not args.dry_run:
        for name, content in files.items():
            write_file(args.folder / name, content)
    if args.json:
        print_json({"folder": str(args.folder), "files": list(files)})
    elif args.dry_run:
        print_text(f"Would write {len(files)} files to {args.folder}.")
    else:
        print_text(f"Wrote {len(files)} files to {args.folder}.")
        print_text("Edit matrix.yaml there, then run 'rocm-images plan' in that folder.")
    return 0
