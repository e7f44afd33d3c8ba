"""Resolves Python and conda packages to exact, hashed versions, for the images' platform."""

import asyncio
import os
import sys
import tempfile
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rocm_images.adapters import process
from rocm_images.adapters.files import write_file
from rocm_images.core.errors import CheckFailedError, UnavailableError
from rocm_images.core.lock import LockedPackage
from rocm_images.core.project import Files
from rocm_images.core.settings import Settings

_GLIBC = "2.40"  # Debian 13 has 2.41; this is the newest that uv has a platform name for.
_PLATFORM = f"x86_64-manylinux_{_GLIBC.replace('.', '_')}"
_TIMEOUT_SECONDS = 3600


def _locked(entry: Mapping[str, Any]) -> LockedPackage:
    files = [*entry.get("wheels", ()), *filter(None, [entry.get("sdist")])]
    hashes = sorted({file.get("hashes", {}).get("sha256", "") for file in files})
    if not all(hashes) or not hashes:
        raise CheckFailedError(f"{entry['name']} has no hash on its index, so it cannot be locked")
    return LockedPackage(version=str(entry["version"]), sha256=tuple(hashes))


def resolve_python(
    settings: Settings,
    files: Files,
    *,
    python: str,
    index: str | None,
    excluded: Sequence[str] = (),
    preferred: Mapping[str, str] | None = None,
) -> dict[str, LockedPackage]:
    """Resolves image.txt among `files`. `preferred` versions are kept wherever they fit."""
    from uv import find_uv_bin

    environment = {"UV_HTTP_TIMEOUT": "300", "UV_PYTHON_DOWNLOADS": "never"}
    environment |= {"UV_DEFAULT_INDEX": index} if index else {}
    environment |= {"SSL_CERT_FILE": str(settings.ca_bundle)} if settings.ca_bundle else {}
    command = [
        find_uv_bin(),
        "pip",
        "compile",
        "--quiet",
        "--no-config",
        "--python",
        sys.executable,
    ]
    command += ["--python-version", python, "--python-platform", _PLATFORM]
    command += ["--cache-dir", str(settings.cache / "uv")]
    with tempfile.TemporaryDirectory(prefix="rocm-images-lock-") as name:
        folder = Path(name)
        for path, content in files.items():
            write_file(folder / path, content)
        (folder / "excluded.in").write_text("\n".join(excluded))
        # uv keeps the versions that it finds in its output file.
        (folder / "pins.txt").write_text(
            "".join(f"{n}=={v}\n" for n, v in (preferred or {}).items())
        )
        # The second step lists only the files that suit the platform, which keeps a lock short.
        for step in (
            ["image.txt", "--excludes=excluded.in", "--output-file=pins.txt"],
            ["pins.txt", "--no-deps", "--output-file=pylock.toml"],
        ):
            done = process.run(
                [*command, *step], cwd=folder, environment=environment, timeout=_TIMEOUT_SECONDS
            )
            if done.returncode and "No solution found" in done.stderr:
                hint = "Check the stack's versions and packages against the index."
                raise CheckFailedError(
                    "these packages cannot be installed together", hint, done.stderr
                )
            if done.returncode:
                hint = "Check the network, or name a mirror with --pypi-index or --rocm-index."
                raise UnavailableError("the package index cannot be read", hint, done.stderr)
        entries = tomllib.loads((folder / "pylock.toml").read_text()).get("packages", ())
    return {entry["name"]: _locked(entry) for entry in entries}


def resolve_conda(settings: Settings, specs: Sequence[str]) -> dict[str, LockedPackage]:
    import rattler
    from rattler.exceptions import GatewayError, SolverError

    if settings.ca_bundle:
        os.environ["SSL_CERT_FILE"] = str(settings.ca_bundle)
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in {"__unix": "0", "__linux": "5.10", "__glibc": _GLIBC}.items()
    ]
    solving = rattler.solve(
        [settings.conda_channel or "conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=settings.cache / "conda"),
        platforms=["linux-64", "noarch"],
        virtual_packages=system,
    )
    try:
        records = asyncio.run(solving)
    except SolverError as error:
        hint = "Check the stack's 'conda' and 'python'."
        raise CheckFailedError(
            "these conda packages cannot be installed", hint, str(error)
        ) from error
    except GatewayError as error:
        hint = "Check the network, or name a mirror with --conda-channel."
        raise UnavailableError("conda-forge cannot be read", hint, str(error)) from error
    return {
        record.name.normalized: LockedPackage(
            version=str(record.version),
            build=str(record.build),
            sha256=((record.sha256 or b"").hex(),),
        )
        for record in sorted(records, key=lambda record: record.name.normalized)
    }
