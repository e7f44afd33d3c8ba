"""Puts faults of time, memory and limits into real vLLM. The gate must stop each.

    python tests/faults/ageing_faults.py IMAGE [--fault NAME]

IMAGE is any of the cpu images. The checks were tuned on these faults.
"""

import sys
from contextlib import AbstractContextManager

from command_line import opened, parser_for
from smoke_faults import FAULTS_DIR, changed_copy

from rocm_images.cli.output import print_text
from rocm_images.smoke.job import Overrides
from rocm_images.smoke.pipeline import ImageTest
from rocm_images.smoke.scenarios.files import choose_scenarios
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.store.workspace import Workspace

# The faults of each server, the scenario that it gets, and what that has to say of each fault.
TRIALS = [
    (
        "soak",
        {
            "slowdown": "slowdown",
            "one-entry-a-request": "entries",
            "native-leak": "equal requests",
            "open-files": "open files",
            "blocks-kept": "KV cache",
        },
    ),
    ("soak", {"aborted-requests-kept": "Python objects", "reference-cycle": "cycles"}),
    ("soak", {"pictures-kept": "leak"}),
    ("soak", {"stall": "hang"}),
    ("pairs", {"silence-at-the-limit": "hang"}),
]
_INSTALL = "from vllm.ageing_hooks import install; install(Scheduler)"


def _with_hooks(
    workspace: Workspace, subject: ImageUnderTest
) -> AbstractContextManager[ImageUnderTest]:
    package = f"{subject.site_packages}/vllm"
    files = {f"{package}/ageing_hooks.py": (FAULTS_DIR / "ageing/hooks.py").read_bytes()}
    command = ["sh", "-c", f"echo '{_INSTALL}' >>{package}/v1/core/sched/scheduler.py"]
    return changed_copy(workspace, subject, command, files)


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--fault", action="append", help="only this; repeatable")
    args = parser.parse_args()
    missed = 0
    with (
        opened(args, "ageing-faults") as (workspace, healthy, progress),
        _with_hooks(workspace, healthy) as subject,
    ):
        for name, words in TRIALS:
            if faults := [each for each in words if each in (args.fault or words)]:
                environment = {"FAULTS": " ".join(faults)}
                overrides = Overrides(environment=environment, request_seconds=60)
                test = ImageTest(workspace, subject, "cpu", overrides, progress)
                (result,) = test.run(choose_scenarios(workspace.project, [name])).scenarios
                for fault in faults:
                    said = next((text for text in result.problems if words[fault] in text), "")
                    missed += not said
                    print_text(f"{fault}: {said or 'MISSED'}")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
