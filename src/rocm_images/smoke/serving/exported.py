"""Writes a test as a folder that serves itself inside the image, wherever the GPUs are."""

import json
import shlex
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from rocm_images.common.errors import RocmImagesError, UnavailableError
from rocm_images.common.files import write_file
from rocm_images.common.model_names import is_folder_name
from rocm_images.common.progress import Progress
from rocm_images.gpu.memory import kept_free_gib
from rocm_images.plan.project_files import read_folder
from rocm_images.smoke import host
from rocm_images.smoke.follow import follow
from rocm_images.smoke.job import Job, SmokePlan
from rocm_images.smoke.job_file import Content, job_content, place_in_image
from rocm_images.smoke.model_cache import download_arguments, fetch_served_model, model_files
from rocm_images.smoke.result_file import Ticket
from rocm_images.smoke.starting import OFFLINE, RUNNER_COMMAND, Start
from rocm_images.smoke.subject import ImageUnderTest
from rocm_images.smoke.supplies import fetch_supplies
from rocm_images.smoke.turns import in_turn
from rocm_images.store.workspace import Workspace

_RUN = """\
#!/bin/sh
# Runs the test, inside the image {reference}
python={python}
if [ ! -x "$python" ]; then
    echo "error: this is not the image, which has $python. The other scripts here start it." >&2
    exit 3
fi
exec "$python" -I -B -c 'import sys; sys.path.insert(0, sys.argv[1])
from runner.exported import main; main(sys.argv[1], sys.argv[2:])' "$(dirname -- "$0")" "$@"
"""
_IDENTIFY_SECONDS = 600


def _image(subject: ImageUnderTest) -> Content:
    return {"site_packages": subject.site_packages, "environment": {**subject.image.environment}}


def contents_mark(start: Start, subject: ImageUnderTest, progress: Progress) -> str:
    """What a job finds if it runs in this very image."""
    with start({"to_identify": _image(subject)}) as runner:
        for event in follow(runner, time.monotonic() + _IDENTIFY_SECONDS, progress):
            if event["event"] == "contents":
                return str(event["mark"])
    raise UnavailableError(
        f"the files of {subject.image.reference} could not be read", "See the log."
    )


class JobFolder:
    def __init__(
        self, workspace: Workspace, subject: ImageUnderTest, path: Path, progress: Progress
    ) -> None:
        self._workspace, self._subject, self._path = workspace, subject, path
        self._progress = progress
        self.copies: dict[Path, str] = {}
        """Where in the job's folder each large folder of this machine is."""

    def _copy(self, kind: str, folder: Path) -> str:
        if folder not in self.copies:
            self._progress.status(f"copying {folder}")
            name = self.copies[folder] = f"{kind}/{len(self.copies)}"
            files = {str(p.relative_to(folder)): p for p in folder.rglob("*") if p.is_file()}
            for relative, source in (model_files(folder) if kind == "models" else files).items():
                copy = self._path / name / relative
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)
                copy.chmod(source.stat().st_mode | 0o644)
        return self.copies[folder]

    def _folders(self, job: Job, *, copy_models: bool) -> Content:
        settings, model = self._workspace.settings, job.setup.model
        weights: str | Content = download_arguments(model)
        if copy_models or is_folder_name(model) or job.setup.miniature:
            weights = self._copy("models", fetch_served_model(settings, job.setup, self._progress))
        python = self._subject.vllm.python_version
        supplies = fetch_supplies(settings, job, python, self._progress)
        copied = {name: self._copy("supplies", folder) for name, folder in supplies.items()}
        return {"label": job.setup.label, "weights": weights, "supplies": copied}

    def _server(self, plan: SmokePlan, number: int, *, copy_models: bool) -> Content:
        job = plan.jobs[number]
        obstacle, place = host.why_misled(self._subject, job), {}
        try:
            folders = self._folders(job, copy_models=copy_models)
            place = place_in_image(self._subject, plan.target, job) | folders
        except RocmImagesError as error:
            if not job.optional:
                raise
            self._progress.log(f"{error.message}. {error.hint}")
            obstacle = error.message
        return {
            "test": job_content(job),
            "place": place,
            "obstacle": obstacle,
            "ranks": job.setup.parallel,
            "alone": job.measures_the_host,
            "seat": plan.seat_of(job) and plan.seat_of(job) + kept_free_gib(self._subject.release),
            "optional": job.optional,
            "decisive": plan.is_decisive(job),
            "guests": plan.guests_of(number),
        }

    def write(
        self, plan: SmokePlan, ticket: Ticket, contents: str, *, copy_models: bool
    ) -> Mapping[str, bytes]:
        """Returns its small files."""
        subject, reference = self._subject, self._subject.image.reference
        job = {
            "ticket": ticket.model_dump(),
            "reference": reference,
            "image": _image(subject),
            "contents": contents,
            "command": RUNNER_COMMAND,
            "offline": OFFLINE,
            "cpu_ranks": host.CPU_RANKS,
            "servers": [
                self._server(plan, n, copy_models=copy_models) for n in range(len(plan.jobs))
            ],
            "turns": in_turn(plan),
        }
        runner = read_folder(self._workspace.project.runner_dir)
        files = {f"runner/{name}": source for name, source in runner.items()}
        files["job.json"] = json.dumps(job).encode()
        python = shlex.quote(subject.vllm.python)
        files["run.sh"] = _RUN.format(reference=reference, python=python).encode()
        for name, content in files.items():
            write_file(self._path / name, content, executable=name == "run.sh")
        return files
