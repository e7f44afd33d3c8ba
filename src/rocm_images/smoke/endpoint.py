"""Tests a server that is already running. The runner is a process on this machine."""

import importlib.util
import socket
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from rocm_images.common import process
from rocm_images.common.errors import InputError, UnavailableError
from rocm_images.common.progress import Progress
from rocm_images.evidence.records import SmokeRecord
from rocm_images.smoke.follow import RUNNER_COMMAND, take_line
from rocm_images.smoke.job import Job, Overrides, job_file, plan_endpoint
from rocm_images.smoke.judge.results import judge_job, scenario_result
from rocm_images.smoke.model_cache import fetch_model, find_model
from rocm_images.smoke.observed import Observed
from rocm_images.smoke.run import TOTAL_SECONDS, make_record, not_tested
from rocm_images.smoke.scenario import Scenario
from rocm_images.smoke.scenario_files import load_defaults
from rocm_images.store.workspace import Workspace

ENDPOINT = "endpoint"

_CONNECT_SECONDS = 10


def base_url(url: str) -> str:
    """The URL without /v1, which people paste either way."""
    hint = "Write it like 'http://localhost:8000'. An API key goes in VLLM_API_KEY."
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    printable = all(" " < character <= "~" for character in url.strip())
    if not valid or not printable or parts.username or parts.query:
        raise InputError(f"--endpoint {url!r} is not a server's URL", hint)
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1')}"


def _check_listens(url: str) -> None:
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        socket.create_connection((parts.hostname, port), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        hint = "Check the URL, and that the server has finished starting."
        raise UnavailableError(f"no server answers at {url}: {error}", hint) from error


def _check_was_served(url: str, model: str, seen: Observed) -> None:
    """If every request was turned away, it is the command that is wrong and not the server."""
    answers = list(seen.answers.values())
    statuses = {answer.status for answer in answers}
    if statuses and statuses <= {401, 403}:
        hint = "Put its key in VLLM_API_KEY."
        raise UnavailableError(f"{url} refused access", hint, answers[0].error)
    if statuses == {404}:
        hint = f"Check the URL, and that {url}/v1/models lists the model."
        raise InputError(f"{url} does not serve {model!r}", hint, answers[0].error)
    if answers and all("[SSL" in answer.error for answer in answers):
        hint = "Check http against https. --ca-bundle names the certificates to trust."
        raise UnavailableError(f"no secure connection to {url}", hint, answers[0].error)


def _find_reference(
    workspace: Workspace, model: str, wanted: str | None, progress: Progress
) -> Path | str:
    """The model's folder, or why there is none. Only a model that was asked for is downloaded."""
    for package in ("torch", "transformers"):
        if not importlib.util.find_spec(package):
            if wanted:
                hint = "Run: pip install torch transformers"
                raise UnavailableError(f"--reference needs {package}, which is missing", hint)
            return f"{package} is not installed here"
    if wanted:
        return fetch_model(workspace.settings, wanted, progress)
    return find_model(workspace.settings, model) or "name the model's weights with --reference"


def _observe(
    workspace: Workspace, job: Job, content: bytes, seconds: float, progress: Progress
) -> Observed:
    seen, end = Observed(), time.monotonic() + seconds
    bundle = workspace.settings.ca_bundle

    def on_line(line: str) -> None:
        if line:
            take_line(line, job, seen, progress)
        if time.monotonic() > end and not seen.done:
            raise TimeoutError

    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        file.write(content)
        file.flush()
        command = [sys.executable, *RUNNER_COMMAND, workspace.project.runner_dir.parent, file.name]
        try:
            process.stream(
                [str(part) for part in command],
                on_line,
                environment={"SSL_CERT_FILE": str(bundle)} if bundle else {},
            )
        except TimeoutError:
            seen.lost = "the run's time limit passed"
    return seen


def smoke_endpoint(
    workspace: Workspace,
    url: str,
    model: str,
    scenarios: Mapping[str, Scenario],
    overrides: Overrides,
    progress: Progress,
    reference_model: str | None = None,
) -> SmokeRecord:
    _check_listens(url)
    reference = _find_reference(workspace, model, reference_model, progress)
    folder = str(reference) if isinstance(reference, Path) else None
    defaults = load_defaults(workspace.project)
    job = plan_endpoint(scenarios, defaults, model, overrides, has_reference=bool(folder))
    content = job_file(job, url=url, reference=folder)
    seen = _observe(workspace, job, content, overrides.total_seconds or TOTAL_SECONDS, progress)
    _check_was_served(url, model, seen)
    if not folder:
        seen.no_reference = str(reference)
    runs = {run.name: run for run in judge_job(job, seen)}
    results = [
        scenario_result(name, "", [runs[name]])
        if name in runs
        else not_tested(name, "it has no traffic for an endpoint")
        for name in scenarios
    ]
    return make_record("", ENDPOINT, results)
