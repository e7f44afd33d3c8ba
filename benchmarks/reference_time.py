"""Times the reference on what a GPU's gate asks of each miniature, with no GPU.

    python benchmarks/reference_time.py IMAGE [--scenario NAME] [--compare]

IMAGE is a cpu image. The requests are those of the first one-card server of each shape, without
those that have pictures, and seeded tokens stand in for the answers. `--compare` also scores each
answer by itself with torch's usual kernels, and fails if a log-probability then differs.
"""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from in_image import run_inside

from rocm_images.cli import options
from rocm_images.cli.output import print_table, print_text
from rocm_images.cli.reporter import Reporter
from rocm_images.common.progress import Progress
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.job_file import question_entry
from rocm_images.smoke.plan import plan_jobs
from rocm_images.smoke.scenarios.files import choose_scenarios, load_defaults
from rocm_images.store.workspace import Workspace

_SAME = 0.002
"""In nats: a tenth of the tightest margin for a token."""
_COLUMNS = {
    "tokens": "{:,}",
    "loading": "{:.1f} s",
    "scoring": "{:.1f} s",
    "memory": "{:.1f} GiB",
    "singly": "{:.1f} s",
    "difference": "{:.5f}",
}


def _work(workspace: Workspace, names: Sequence[str]) -> Iterator[tuple[str, dict[str, bytes]]]:
    """Each shape, with the files that the program in the image reads."""
    project, shapes = workspace.project, set[str]()
    scenarios = choose_scenarios(project, names)
    for job in plan_jobs(scenarios, load_defaults(project), "gpu", Overrides()):
        miniature = job.setup.miniature
        if miniature and miniature.of not in shapes and job.setup.parallel == 1:
            shapes.add(miniature.of)
            runs = {(run.name, run.has_common_forms): run for run in job.runs}.values()
            sent = ((run, r) for run in runs for wave in run.waves for r in wave.requests)
            asked = [question_entry(run, request) for run, request in sent if request.is_scored]
            files = {"lent/config.json": miniature.config_file}
            yield miniature.of, files | {"requests.json": json.dumps(asked).encode()}


def measure(workspace: Workspace, args: argparse.Namespace, progress: Progress) -> bool:
    bundled = [name for name in workspace.project.scenario_files if name.startswith("miniature-")]
    rows: dict[str, dict[str, Any]] = {}
    for shape, files in _work(workspace, args.scenario or bundled):
        progress.status(shape)
        files |= {"compare": b""} if args.compare else {}
        events = run_inside(workspace, args.image, "reference_time_inside.py", files, progress)
        rows[shape] = next((event for event in events if event["event"] == "timed"), {})
        progress.log(f"{shape}: {rows[shape]}")
        if not rows[shape]:
            sys.exit(f"{shape} could not be scored; the log has the cause")
    columns = list(_COLUMNS)[: None if args.compare else -2]
    cells = ([of, *(_COLUMNS[c].format(row[c]) for c in columns)] for of, row in rows.items())
    print_table(["miniature", *columns], cells)
    total = {name: sum(row[name] for row in rows.values()) for name in columns}
    print_text(f"Loading took {total['loading']:.0f} s, and scoring {total['scoring']:.0f} s.")
    if args.compare:
        print_text(f"Singly, scoring took {total['singly'] / total['scoring']:.1f} times as long.")
    return all(row.get("difference", 0) < _SAME for row in rows.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", metavar="IMAGE")
    parser.add_argument("--scenario", action="append", help="only this one; repeatable")
    parser.add_argument("--compare", action="store_true", help="also score each answer by itself")
    options.add_matrix(parser)
    options.add_shared(parser, *options.SMOKE)
    args = parser.parse_args()
    workspace = options.workspace_from(args)
    with (
        Reporter(workspace.settings.state) as reporter,
        reporter.stage(args.image, "reference") as progress,
    ):
        return 0 if measure(workspace, args, progress) else 1


if __name__ == "__main__":
    sys.exit(main())
