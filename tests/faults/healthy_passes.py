"""Counts the alarms that the required set raises on a healthy image.

    python tests/faults/healthy_passes.py IMAGE [--dtype bfloat16] [--passes 5] [--first-seed 1]

IMAGE is the cpu image. Each server starts once and answers every pass, and each pass has other
markers and filler.
"""

import sys
from collections.abc import Sequence

from command_line import opened, parser_for
from smoke_faults import reference_differences

from rocm_images.cli.output import print_table, print_text
from rocm_images.smoke.any_image import default_scenarios
from rocm_images.smoke.host import CPU_RANKS
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.judge.results import RunResult, judge_job
from rocm_images.smoke.pipeline import ImageTest
from rocm_images.smoke.scenarios.files import choose_scenarios


def _print(results: Sequence[RunResult]) -> None:
    rows = []
    for name in dict.fromkeys(result.name for result in results):
        own = [result for result in results if result.name == name]
        alarms = [result for result in own if result.status != "passed"]
        said = " | ".join(next(iter(alarm.problems), alarm.untested) for alarm in alarms)
        rows.append([name, f"{len(alarms)} of {len(own)}", *reference_differences(own), said])
    print_table(["scenario", "alarms", "gap", "difference", "mean", "problems"], rows)
    sys.stdout.flush()


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], help="for every server")
    parser.add_argument("--scenario", action="append", default=[], help="only this; repeatable")
    parser.add_argument("--passes", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=1, help="the gate itself uses 0")
    parser.add_argument("--threads", type=int, help="for the server, so that runs can share a host")
    args = parser.parse_args()
    overrides = Overrides(
        arguments={"dtype": args.dtype} if args.dtype else {},
        environment={"OMP_NUM_THREADS": str(args.threads)} if args.threads else {},
        seed=args.first_seed,
        passes=args.passes,
    )
    with opened(args, "healthy-passes") as (workspace, subject, progress):
        test = ImageTest(workspace, subject, "cpu", overrides, progress)
        named = choose_scenarios(workspace.project, args.scenario)
        plan = test.plan(named or default_scenarios(workspace, "cpu", subject.release))
        served = test.serve_and_score(plan).served
    fitting = (each for each in served if each.job.setup.parallel <= CPU_RANKS)
    results = [result for each in fitting for result in judge_job(*each)]
    _print(results)
    alarms = sum(result.status != "passed" for result in results)
    print_text(f"{alarms} alarms in {args.passes} passes.")
    return 1 if alarms else 0


if __name__ == "__main__":
    sys.exit(main())
