"""What smoke_tests/runner/main.py reads: one part that is the test, and one for the place."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocm_images.common.hashing import fingerprint, sha256_hex
from rocm_images.gpu.memory import kept_free_gib
from rocm_images.gpu.serving import PATIENCE
from rocm_images.plan.matrix import CPU
from rocm_images.plan.project import Project
from rocm_images.plan.project_files import read_folder
from rocm_images.smoke.job import SERVED_NAME, Job, Run, follows_a_long_pause
from rocm_images.smoke.judge.patch_coverage import changed_lines
from rocm_images.smoke.plan import ENDPOINT
from rocm_images.smoke.scenarios.traffic import SmokeRequest
from rocm_images.smoke.subject import ImageUnderTest

Content = dict[str, Any]
"""JSON, in which a `Path` or a `ModelFolder` stands for a folder that the runner is lent."""

NO_PLACE: Content = {
    "url": None,
    "gpus": None,
    "caches": None,
    "start": "only",  # Or "first" or "later", which is the one that may share imports.
    "lends": False,  # Whether another server waits to use its card during a long pause.
    "supplies": {},
    "site_packages": "",
    "changed_lines": {},
}


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)


def request_entry(request: SmokeRequest) -> Content:
    fields = ("id", "path", "body", "extras", "delay", "after_tokens", "hang_up")
    return {name: getattr(request, name) for name in fields}


def question_entry(run: Run, request: SmokeRequest, rounded_passes: int = 0) -> Content:
    """A request as the reference gets it."""
    return {
        **request_entry(request),
        "exact_prompt": request.expect.exact_prompt,
        "margin": run.margins.token,
        "rounded_passes": rounded_passes,
    }


def _run_entry(run: Run) -> Content:
    waves = [
        {
            "pause": wave.pause,
            "long_pause": follows_a_long_pause(wave),
            "overlap": wave.overlap,
            "counters": wave.counters,
            "requests": list(map(request_entry, wave.requests)),
            "spares": [list(map(request_entry, spare)) for spare in wave.spares],
        }
        for wave in run.waves
    ]
    hangs_up = any(request.hang_up for request in run.requests)
    soak = run.scenario.soak
    return {
        "name": run.name,
        "counters": run.scenario.counters,
        "hangs_up": hangs_up,
        "waves": waves,
        "soak": soak and soak.for_the_runner(SERVED_NAME, f"{run.name} soak {run.seed}"),
    }


def job_content(job: Job) -> Content:
    """The part that is the same wherever the job runs."""
    flags = [f"--served-model-name={SERVED_NAME}", *job.setup.flags()]
    runs = job.runs if job.setup.is_its_own_reference else ()
    questions = [question_entry(run, r) for run in runs for r in run.requests if r.is_scored]
    return {
        "serve": None if job.platform == ENDPOINT else flags,
        "environment": {**(PATIENCE if job.platform == "gpu" else {}), **job.setup.environment},
        "start_seconds": job.start_seconds,
        "request_seconds": job.request_seconds,
        "runs": list(map(_run_entry, job.runs)),
        "memory": job.memory,
        "adapter": job.setup.adapter,
        "miniature": job.setup.miniature and sha256_hex(job.setup.miniature.config_file),
        "seeded_by_vllm": job.setup.is_its_own_reference,
        "for_the_plainest_path": questions,
        "functions": sorted({name for run in job.runs for name in run.reaches}),
    }


def place_in_image(
    subject: ImageUnderTest, target: str, job: Job, devices: Sequence[str] = ()
) -> Content:
    """The lines to watch in the image, and the GPUs that the runner is to confirm."""
    gpus = {"gfx": target, "count": job.setup.parallel, "devices": devices}
    return NO_PLACE | {
        "gpus": None if target == CPU else gpus | {"kept_free": kept_free_gib(subject.release)},
        "site_packages": subject.site_packages,
        "changed_lines": changed_lines(subject.patches),
    }


def mark_of_test(project: Project, jobs: Sequence[Job]) -> str:
    """Covers the servers, their traffic and the runner, as the runner's twin of this does."""
    files = read_folder(project.runner_dir)
    sources = {name: sha256_hex(files[name]) for name in files if name.endswith(".py")}
    return fingerprint([json.loads(json.dumps(list(map(job_content, jobs)))), sources])
