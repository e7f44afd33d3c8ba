"""The Docker engine: its images, and containers that never outlive their use."""

import io
import tarfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import docker
import requests
from docker.errors import APIError, DockerException, NotFound
from docker.models.containers import Container
from docker.utils import parse_repository_tag

from rocm_images.common.errors import CheckFailedError, InputError, UnavailableError
from rocm_images.common.progress import Progress

CONTAINER_LABEL = "rocm-images-container"

# Creating the first container of a large image unpacks its layers.
_API_TIMEOUT_SECONDS = 1800


@dataclass(frozen=True)
class LocalImage:
    id: str
    """What the engine runs it by. Unlike a tag, it cannot move."""
    reference: str
    digest: str
    """The registry's digest where the reference has one, else the id."""
    labels: Mapping[str, str]
    environment: Mapping[str, str]
    attributes: Mapping[str, Any]
    """All of `docker image inspect`."""


@dataclass(frozen=True)
class Finished:
    exit_code: int
    stdout: str
    stderr: str


@contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except (DockerException, requests.RequestException) as error:
        reason = error.explanation if isinstance(error, APIError) else error
        raise UnavailableError(
            f"the Docker engine failed to {doing}: {reason}",
            "Check that 'docker info' works; 'rocm-images doctor' looks further.",
        ) from error


def _archive(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.size, member.mode = len(content), 0o644
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def _digest(reference: str, attributes: Mapping[str, Any]) -> str:
    if "@" in reference:
        return reference.partition("@")[2]
    repository = parse_repository_tag(reference)[0]
    known = dict(entry.split("@") for entry in attributes.get("RepoDigests") or ())
    return str(known.get(repository, attributes["Id"]))


class Engine:
    def __init__(self) -> None:
        try:
            self.client = docker.from_env(timeout=10)
            self.client.ping()
        except (DockerException, requests.RequestException) as error:
            raise UnavailableError(
                "no Docker engine answers",
                'Start Docker or set DOCKER_HOST. In a checkout: eval "$(make -s env)"',
                str(error),
            ) from error
        self.client.api.timeout = _API_TIMEOUT_SECONDS

    def find(self, reference: str) -> LocalImage | None:
        with engine_errors(f"look up {reference}"):
            try:
                attributes = self.client.images.get(reference).attrs
            except NotFound:
                return None
            except APIError as error:
                if not error.is_client_error():
                    raise
                hint = "Write it like 'host/repository:tag'."
                raise InputError(f"{reference!r} is not an image name", hint) from error
        config = attributes.get("Config") or {}
        return LocalImage(
            id=attributes["Id"],
            reference=reference,
            digest=_digest(reference, attributes),
            labels=config.get("Labels") or {},
            environment=dict(entry.partition("=")[::2] for entry in config.get("Env") or ()),
            attributes=attributes,
        )

    def fetch(self, reference: str, progress: Progress) -> LocalImage:
        """The image, pulled if the engine lacks it."""
        if image := self.find(reference):
            return image
        progress.status(f"pulling {reference}")
        with engine_errors(f"pull {reference}"):
            for event in self.client.api.pull(reference, stream=True, decode=True):
                if "error" in event:
                    raise DockerException(event["error"])
        if image := self.find(reference):
            return image
        raise UnavailableError(f"{reference} is missing after its pull", "Pull it by hand.")

    def tag(self, image: str, repository: str, tag: str) -> None:
        with engine_errors(f"tag {repository}:{tag}"):
            self.client.api.tag(image, repository, tag, force=True)

    @contextmanager
    def container(
        self,
        image: LocalImage,
        command: Sequence[str],
        files: Mapping[str, bytes] | None = None,
        **options: Any,
    ) -> Iterator[Container]:
        """Starts `command` with no network, in place of the entry point, and always removes it.

        `files` are copied into the container first. `options` go to docker-py's `create`.
        """
        # Named in advance, so that an interrupt during creation cannot orphan it.
        name = f"rocm-images-{uuid.uuid4().hex[:12]}"
        options = {"network_mode": "none", "healthcheck": {"test": ["NONE"]}, **options}
        try:
            with engine_errors(f"start a container of {image.reference}"):
                container = self.client.containers.create(
                    image.id,
                    entrypoint=list(command),
                    command=[],
                    name=name,
                    labels={CONTAINER_LABEL: name},
                    **options,
                )
                if files:
                    container.put_archive("/", _archive(files))
                container.start()
            yield container
        finally:
            self._remove(name)

    def _remove(self, name: str) -> None:
        def remove() -> None:
            with engine_errors(f"remove the container {name}"), suppress(NotFound):
                self.client.api.remove_container(name, force=True, v=True)

        try:
            remove()
        except KeyboardInterrupt:
            with suppress(UnavailableError):
                remove()
            raise

    def run(
        self,
        image: LocalImage,
        command: Sequence[str],
        files: Mapping[str, bytes] | None = None,
        *,
        timeout: float,
        **options: Any,
    ) -> Finished:
        with (
            self.container(image, command, files, **options) as container,
            engine_errors(f"run {command[0]} in {image.reference}"),
        ):
            try:
                exit_code = container.wait(timeout=timeout)["StatusCode"]
            except requests.RequestException as error:
                # Raises in turn if it is the engine that went away.
                tail = container.logs(tail=20).decode(errors="replace")
                problem = f"{command[0]} did not finish within {timeout:g} s in {image.reference}"
                raise CheckFailedError(problem, detail=tail) from error
            stdout = container.logs(stdout=True, stderr=False)
            stderr = container.logs(stdout=False, stderr=True)
        return Finished(exit_code, stdout.decode(errors="replace"), stderr.decode(errors="replace"))
