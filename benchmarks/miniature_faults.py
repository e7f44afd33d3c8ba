"""Checks that each miniature shows a wrong attention, routing or scale, and forgives rounding.

    python benchmarks/miniature_faults.py IMAGE [--scenario NAME]

IMAGE is a cpu image, whose transformers stands in for a GPU server: once in bfloat16, once with
its layers' inputs, keys and values in FP8 too, and once with each fault. Each is held to the
margins of the miniature's GPU servers, with all that the judge would allow for rounding.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from statistics import fmean

from in_image import run_inside

from rocm_images.cli import options
from rocm_images.cli.output import print_table, print_text
from rocm_images.cli.reporter import Reporter
from rocm_images.common.progress import Progress
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.judge import allowance
from rocm_images.smoke.observed import Event
from rocm_images.smoke.plan import plan_jobs
from rocm_images.smoke.scenarios.files import choose_scenarios, load_defaults
from rocm_images.smoke.scenarios.miniatures import EIGHT_BIT_MARGINS, Miniature
from rocm_images.smoke.scenarios.model import Margins
from rocm_images.store.workspace import Workspace

_ROOM = 1.5
"""The factor by which a case has to keep clear of the margin."""


def _miniatures(
    workspace: Workspace, names: Sequence[str]
) -> dict[str, tuple[Miniature, list[Margins]]]:
    """Quantising hardly changes seeded weights, so one run speaks for each form of a shape."""
    project, found = workspace.project, dict[str, tuple[Miniature, list[Margins]]]()
    for job in plan_jobs(
        choose_scenarios(project, names), load_defaults(project), "gpu", Overrides()
    ):
        if miniature := job.setup.miniature:
            plain = miniature.model_copy(update={"quantisation": None})
            has_other_gains = miniature.of in found and found[miniature.of][0].gains != plain.gains
            label = miniature.label if has_other_gains else miniature.of
            found.setdefault(label, (plain, []))[1].append(job.runs[0].margins)
    return found


def _is_forgiven(case: Event, rounding: Event, margins: Margins, own_mean: float) -> bool:
    positions = zip(rounding["likeliest"], rounding["moved"], strict=True)
    leeways = (allowance.token_leeway(margins, *position) for position in positions)
    tokens = zip(case["drifts"], case["logprobs"], leeways, strict=True)
    return _ROOM * fmean(case["drifts"]) < allowance.allowed_mean(margins, own_mean) and all(
        _ROOM * drift < allowance.allowed_drift(margins, logprob, leeway)
        for drift, logprob, leeway in tokens
    )


def _cells(margins: Sequence[Margins], events: Sequence[Event]) -> Iterator[tuple[str, str]]:
    """Each case with its mean difference, which is marked if it is too near the margin."""
    rounding, *cases = events
    best = (likeliest[0] for likeliest in rounding["likeliest"])
    own = fmean(map(allowance.drift_from, best, rounding["moved"]))
    widest = max(margins, key=lambda each: each.mean)
    yield "allowed", f"{allowance.allowed_mean(widest, own):.2f}"
    for case in cases:
        mean = fmean(case["drifts"])
        if case["is_fault"]:
            is_clear = mean > _ROOM * allowance.allowed_mean(widest, own)
        elif case["case"] == "fp8" and widest.token < EIGHT_BIT_MARGINS.token:
            continue
        else:
            held_to = widest if case["case"] == "fp8" else min(margins, key=lambda each: each.mean)
            is_clear = _is_forgiven(case, rounding, held_to, own)
        yield case["case"], f"{mean:.2f}{'' if is_clear else ' !'}"


def measure(workspace: Workspace, image: str, names: Sequence[str], progress: Progress) -> bool:
    rows = {}
    for label, (miniature, margins) in _miniatures(workspace, names).items():
        progress.status(label)
        given = {"lent/config.json": miniature.config_file}
        events = list(run_inside(workspace, image, "miniature_faults_inside.py", given, progress))
        if events[-1]["event"] != "done":
            sys.exit(f"{label} could not be run; the log has the cause")
        measured = [event for event in events if event["event"] in ("rounding", "case")]
        rows[label] = dict(_cells(margins, measured))
        progress.log(f"{label}: {rows[label]}")
    columns = list(dict.fromkeys(case for row in rows.values() for case in row))
    table = [[label, *(row.get(case, "") for case in columns)] for label, row in rows.items()]
    print_table(["miniature", *columns], table)
    clear = sum(not any("!" in cell for cell in row.values()) for row in rows.values())
    print_text(f"{clear} of {len(rows)} miniatures keep {_ROOM} times clear of their margins.")
    return 0 < clear == len(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", metavar="IMAGE")
    parser.add_argument("--scenario", action="append", help="only this one; repeatable")
    options.add_matrix(parser)
    options.add_shared(parser, *options.SMOKE)
    args = parser.parse_args()
    workspace = options.workspace_from(args)
    bundled = [name for name in workspace.project.scenario_files if name.startswith("miniature-")]
    with (
        Reporter(workspace.settings.state) as reporter,
        reporter.stage(args.image, "miniatures") as progress,
    ):
        return 0 if measure(workspace, args.image, args.scenario or bundled, progress) else 1


if __name__ == "__main__":
    sys.exit(main())
