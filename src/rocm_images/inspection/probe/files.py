"""Files on this machine or inside an image, behind one interface, so that one parser reads both."""

from collections.abc import Callable
from typing import Any

from rocm_images.inspection.device_code.span import Span
from rocm_images.inspection.probe.inside import serve

_READ_AHEAD_BYTES = 4096
_MAX_TEXT_BYTES = 32 * 1024 * 1024


class Files:
    """Each method is the function of that name in `inside.serve`, and may raise OSError."""

    def call(self, function: str, *arguments: object) -> Any:
        return getattr(serve, function)(*arguments)

    def size(self, path: str) -> int | None:
        return self.call("size", path)  # type: ignore[no-any-return]

    def resolve(self, path: str) -> str:
        return str(self.call("resolve", path))

    def names(self, folder: str) -> list[str]:
        return list(self.call("names", folder))

    def walk(self, folder: str) -> dict[str, int]:
        return dict(sorted(self.call("walk", folder).items()))

    def text(self, path: str) -> str:
        """Empty if there is no such file."""
        size = min(self.size(path) or 0, _MAX_TEXT_BYTES)
        return bytes(self.call("read", path, 0, size)).decode(errors="replace") if size else ""

    def open(self, path: str) -> Span:
        return Span(self._reader(path), self.size(path) or 0)

    def _reader(self, path: str) -> Callable[[int, int], bytes]:
        """Tables are read a few bytes at a time, and each call into a container is a round trip."""
        start, held = 0, b""

        def fetch(offset: int, size: int) -> bytes:
            nonlocal start, held
            if not start <= offset <= offset + size <= start + len(held):
                start, held = offset, self.call("read", path, offset, max(size, _READ_AHEAD_BYTES))
            return held[offset - start : offset - start + size]

        return fetch
