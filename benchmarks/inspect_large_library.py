"""Times `rocm-images inspect FILE` on 2 GB libraries and on a bomb, with a cold page cache.

The libraries are made by hand in a temporary folder, which needs 2 GB. Exits with 1 if one takes
more than 5 s or 300 MB.
"""

import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import zstandard

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
binaries = importlib.import_module("support.binaries")

GFX = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1101", "gfx1151", "gfx1201")
MIB = 1024**2
SIZE = 2048 * MIB
MAX_SECONDS, MAX_MEGABYTES = 5, 300


def unit(noise_bytes: int) -> bytes:
    """A translation unit with 1 MiB of code per target, of which `noise_bytes` don't compress."""
    code = {g: binaries.code_object(g, os.urandom(noise_bytes).ljust(MIB, b"\0")) for g in GFX}
    return bytes(binaries.bundle(*GFX, code=code))


def repeated(bundle: bytes) -> list[bytes]:
    padded = binaries.fatbin(bundle)
    return [padded] * (SIZE // len(padded) + 1)


def one_large_bundle(noise_bytes: int, stated_size: int) -> list[bytes]:
    """Decompressed in full, with the largest window that is accepted."""
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=27)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    pieces = [stream.compress(unit(0).ljust(8 * MIB, b"\0"))]
    for _ in range(SIZE // MIB - 8):
        pieces.append(stream.compress(os.urandom(noise_bytes).ljust(MIB, b"\0")))
    payload = b"".join([*pieces, stream.flush()])
    return [binaries.compressed(b"", payload=payload, raw_size=stated_size)]


# The content of .hip_fatbin, and the exit code to expect.
CASES: dict[str, tuple[Callable[[], list[bytes]], int]] = {
    "290 plain bundles": (lambda: repeated(unit(MIB)), 0),
    "580 compressed bundles": (lambda: repeated(binaries.compressed(unit(MIB // 2))), 0),
    "5,800 compressed bundles": (lambda: repeated(binaries.compressed(unit(MIB // 20))), 0),
    "one bundle that expands to 2 GB": (lambda: one_large_bundle(MIB // 20, SIZE), 0),
    "a bomb that hides its size": (lambda: one_large_bundle(0, 16 * MIB), 1),
}


def write_library(name: str, path: Path) -> None:
    pieces = CASES[name][0]()
    head, tail = binaries.elf_ends({".hip_fatbin": sum(map(len, pieces))})
    with path.open("wb") as file:
        file.writelines([head, *pieces, tail])
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(name: str, path: Path) -> bool:
    # A child starts with its parent's peak memory, so the file is written by another process.
    writer = multiprocessing.Process(target=write_library, args=(name, path))
    writer.start()
    writer.join()
    command = [sys.executable, "-m", "rocm_images", "inspect", str(path), "--gfx", ",".join(GFX)]
    started = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    seconds, megabytes = time.monotonic() - started, usage.ru_maxrss * 1024 / 1e6
    code, cpu = os.waitstatus_to_exitcode(status), usage.ru_utime + usage.ru_stime
    print(
        f"{name:32} {path.stat().st_size / 1e6:7.1f} MB file  {seconds:4.1f} s ({cpu:.1f} s CPU)  "
        f"{megabytes:3.0f} MB peak  exit {code}"
    )
    return code == CASES[name][1] and seconds < MAX_SECONDS and megabytes < MAX_MEGABYTES


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(name, Path(folder, "library.so")) for name in CASES]
    sys.exit(not all(results))
