"""Further Docker engines, which share nothing with the one that the workbench runs."""

import os
import shlex
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

from support.projects import CHECKOUT

# The engine's programs are unpacked below this cache, and tests move ROCM_IMAGES_CACHE.
_SITE = dict(os.environ)


@contextmanager
def empty_engine(folder):
    """Yields the variables that lead to a new engine. It needs root on Debian."""
    environment = _SITE | {"WORKBENCH": str(folder), "WORKBENCH_PRIVATE_ENGINE": "1"}

    def workbench(command):
        done = subprocess.run(
            [CHECKOUT / "scripts/workbench", command],
            env=environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"a second engine needs root on Debian: {done.stderr}"
        return done.stdout

    exports = (shlex.split(line)[1] for line in workbench("engine").splitlines())
    try:
        yield dict(export.split("=", 1) for export in exports)
    finally:
        workbench("stop")
        shutil.rmtree(folder)


def _pour(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def buildkit_endpoint(docker_host):
    """Yields a tcp:// address for buildx's remote driver, which leads to an engine's BuildKit.

    No package here has a separate buildkitd. An engine speaks the same gRPC after an upgrade.
    """

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as engine:
                engine.connect(docker_host.removeprefix("unix://"))
                upgrade = "Host: engine\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
                engine.sendall(f"POST /grpc HTTP/1.1\r\n{upgrade}\r\n".encode())
                answer = b""
                while not answer.endswith(b"\r\n\r\n") and (byte := engine.recv(1)):
                    answer += byte
                threading.Thread(target=_pour, args=(engine, self.request), daemon=True).start()
                _pour(self.request, engine)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
