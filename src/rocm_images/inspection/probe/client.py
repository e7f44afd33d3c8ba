"""Starts the probe in a container and talks to it over its standard streams."""

import json
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from rocm_images.common.errors import CheckFailedError
from rocm_images.engine.docker_engine import Engine, LocalImage, engine_errors
from rocm_images.inspection.probe import inside
from rocm_images.inspection.probe.files import Files
from rocm_images.inspection.probe.inside import import_models, serve, try_imports

RUN_SECONDS = 600

_FOLDER = "/.rocm-images-probe"
_PROGRAMS = ("serve.py", "try_imports.py", "import_models.py", "compile_triton.py")
_TRITON_MARK = "compiled: "
_MAX_ANSWER_BYTES = 64 * 1024 * 1024
_STDOUT = 1


@dataclass(frozen=True)
class Imports:
    errors: dict[str, str]
    """By module; empty where it imports."""
    blas_libraries: tuple[str, ...]
    """The files that torch loaded."""


@dataclass(frozen=True)
class ModelImports:
    errors: dict[str, str] = field(default_factory=dict)
    """By module; empty where it imports."""
    registry_error: str = ""
    """Why no module could be tried."""


@dataclass(frozen=True)
class TritonKernel:
    path: str = ""
    """The code object, in the container."""
    error: str = ""


def _told(output: str, mark: str) -> list[Any]:
    lines = output.splitlines()
    return [json.loads(line.removeprefix(mark)) for line in lines if line.startswith(mark)]


def ending(code: int | None, output: str) -> str:
    """Why a program failed, in one line."""
    if code is None:
        return f"it did not finish within {RUN_SECONDS} s"
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower() and "ld returned" not in line]
    return (errors or lines or [f"exit code {code}"])[-1][:500]


class Probe(Files):
    def __init__(self, connection: socket.socket, python: str, image: str) -> None:
        self._connection, self.python, self._image = connection, python, image
        self._received = bytearray()
        self._stdout, self._stderr = bytearray(), b""

    def _stopped(self, why: str) -> CheckFailedError:
        detail = self._stderr.decode(errors="replace")
        problem = f"the probe in {self._image} {why}"
        return CheckFailedError(problem, "It needs Python 3.10 or later in the image.", detail)

    def _take(self, size: int) -> bytes:
        while len(self._received) < size:
            if not (piece := self._connection.recv(1024 * 1024)):
                raise self._stopped("ended early")
            self._received += piece
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken

    def _receive_frame(self) -> None:
        stream, size = struct.unpack(">B3xI", self._take(8))
        if len(self._stdout) + size > _MAX_ANSWER_BYTES:
            raise self._stopped("sent too much")
        if stream == _STDOUT:
            self._stdout += self._take(size)
        else:
            self._stderr = (self._stderr + self._take(size))[-4000:]

    def _output(self, size: int) -> bytes:
        while len(self._stdout) < size:
            self._receive_frame()
        taken = bytes(self._stdout[:size])
        del self._stdout[:size]
        return taken

    def _answer(self) -> dict[str, Any]:
        """Whatever the image's start-up hooks print is passed over."""
        while True:
            while (end := self._stdout.find(b"\n")) < 0:
                self._receive_frame()
            if (line := self._output(end + 1)).startswith(serve.MARK):
                return dict(json.loads(line.removeprefix(serve.MARK)))

    def call(self, function: str, *arguments: object) -> Any:
        try:
            self._connection.sendall(json.dumps([function, *arguments]).encode() + b"\n")
            answer = self._answer()
            if "bytes" in answer:
                return self._output(answer["bytes"])
        except OSError as error:
            raise self._stopped(f"stopped answering: {error}") from error
        if "error" in answer:
            raise OSError(*answer["error"])
        return answer["value"]

    def run(self, command: Sequence[str]) -> str:
        """Empty if it succeeds, else the reason."""
        try:
            code, output = self.call("run", command, RUN_SECONDS)
        except OSError as error:
            return str(error)
        return "" if code == 0 else ending(code, output)

    def _run_program(self, name: str, arguments: Sequence[str]) -> tuple[str, str]:
        """Its output, and how it ended."""
        command = [self.python, "-B", f"{_FOLDER}/{name}", *arguments]
        code, output = self.call("run", command, RUN_SECONDS)
        return output, ending(code, output)

    def try_imports(self, modules: Sequence[str]) -> Imports:
        """Tries vllm and torch too."""
        output, end = self._run_program("try_imports.py", modules)
        untried = dict.fromkeys(["vllm", "torch", *modules], f"not reached: {end}")
        libraries = tuple(path for paths in _told(output, try_imports.BLAS_MARK) for path in paths)
        return Imports(untried | dict(_told(output, try_imports.MARK)), libraries)

    def import_models(self, gfx: str | None) -> ModelImports:
        """Imports vLLM's model modules, as it would on that GPU."""
        output, end = self._run_program("import_models.py", [gfx] if gfx else [])
        reports = _told(output, import_models.MARK)
        return ModelImports(**reports[-1]) if reports else ModelImports(registry_error=end)

    def compile_triton(self, gfx: str) -> TritonKernel:
        output, end = self._run_program("compile_triton.py", [gfx])
        reports = _told(output, _TRITON_MARK)
        return TritonKernel(**reports[-1]) if reports else TritonKernel(error=end)


@contextmanager
def open_probe(engine: Engine, image: LocalImage, python: str) -> Iterator[Probe]:
    """It runs as the image's own user, with no network and no GPU."""
    folder = resources.files(inside)
    files = {f"{_FOLDER}/{name}": (folder / name).read_bytes() for name in _PROGRAMS}
    # The shell waits for a first line, so that no output comes before anyone listens.
    command = ["/bin/sh", "-c", 'read -r _ && exec "$@"', "sh", python, f"{_FOLDER}/serve.py"]
    options = {"stdin_open": True, "log_config": {"type": "none"}}
    with engine.container(image, command, files, **options) as container:
        with engine_errors(f"attach to a container of {image.reference}"):
            streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
            attached: Any = container.attach_socket(params=streams)
        # Over a Unix socket or plain TCP, docker-py hands out a read-only wrapper.
        with closing(getattr(attached, "_sock", attached)) as connection, closing(attached):
            connection.settimeout(RUN_SECONDS + 60)
            connection.sendall(b"\n")
            yield Probe(connection, python, image.reference)
