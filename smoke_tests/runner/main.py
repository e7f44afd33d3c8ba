"""Runs one job: a server with its traffic, the reference, or a look at the image's files."""

import json
import os
import signal
import tempfile
from pathlib import Path

from runner import identity
from runner.caches import cache_variables
from runner.events import announce, emit
from runner.forks import REFERENCE_IMPORTS, Forks
from runner.responses import Json
from runner.scoring import score_answers, score_on_its_cores
from runner.server import reserved_port
from runner.session import Session

_IMPORT_SECONDS = 900


def _serve(job: Json) -> None:
    with (
        tempfile.TemporaryDirectory(prefix="smoke-", ignore_cleanup_errors=True) as folder,
        reserved_port() as port,
    ):
        if job["serve"] is not None:
            job["url"] = f"http://127.0.0.1:{port}"
            job["serve"] += ["--host=127.0.0.1", f"--port={port}"]
        if job["caches"]:
            os.environ.update(cache_variables(Path(job["caches"]), Path(folder, "vllm-cache")))
        session = Session(job, Path(folder))
        signal.signal(signal.SIGTERM, lambda *_: setattr(session, "told_to_stop", True))
        signal.signal(signal.SIGUSR1, lambda *_: setattr(session, "has_lent", False))
        if session.claim_gpus():
            session.serve_traffic()


def score_batches(job: Json) -> None:
    """In a container, each model gets a fork, so that no round of scores pays for the imports."""
    for batch in job["to_score"]:
        if job.get("start") == "later":
            announce("loading the reference", _IMPORT_SECONDS)
            forks = Forks(wanted=True, imports=REFERENCE_IMPORTS)
            forks.start(score_on_its_cores, batch, job["at_once"]).wait()
        else:
            score_answers(**batch)


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_text())
    if "to_score" in job:
        score_batches(job)
    elif "to_identify" in job:
        emit("contents", mark=identity.contents_mark(**job["to_identify"]))
    else:
        _serve(job)
    emit("done")
