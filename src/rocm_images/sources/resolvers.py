"""Resolves Python and conda packages to exact, hashed versions, for the images' platform."""

import asyncio
import importlib.util
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rocm_images.common import process
from rocm_images.common.errors import CheckFailedError, UnavailableError
from rocm_images.common.files import write_file
from rocm_images.common.progress import Progress
from rocm_images.common.settings import Settings
from rocm_images.common.trust import trust
from rocm_images.plan.lockfile import LockedExtras, LockedGitPackage, LockedPackage
from rocm_images.plan.project import Files

OVERRIDES = "overrides.in"

_GLIBC = "2.40"  # Debian 13 has 2.41; this is the newest that uv has a platform name for.
_PLATFORM = f"x86_64-manylinux_{_GLIBC.replace('.', '_')}"


def require_build_extra(module: str) -> None:
    if importlib.util.find_spec(module) is None:
        # Tables show only the message, so it holds the command.
        problem = f"this needs {module}: run pip install 'vllm-rocm-images[build] @ URL'"
        hint = "URL is where the tool came from. In a checkout, run pip install '.[build]'."
        raise UnavailableError(problem, hint)


def uv_program() -> Path:
    require_build_extra("uv")
    from uv import find_uv_bin

    return Path(find_uv_bin())


def _locked(entry: Mapping[str, Any]) -> LockedPackage:
    files = list(entry.get("wheels", ()))
    if "sdist" in entry:
        files.append(entry["sdist"])
    hashes = sorted({file.get("hashes", {}).get("sha256", "") for file in files})
    if not all(hashes) or not hashes:
        raise CheckFailedError(f"{entry['name']} has no hash on its index, so it cannot be locked")
    return LockedPackage(version=str(entry["version"]), sha256=tuple(hashes))


@dataclass(frozen=True)
class _Uv:
    settings: Settings
    python: str
    index: str | None
    folder: Path

    def pip(self, action: str, *arguments: str) -> None:
        """Runs `uv pip` with no time limit: uv itself gives up on a silent server."""
        environment = {"UV_HTTP_TIMEOUT": "300", "UV_PYTHON_DOWNLOADS": "never"}
        environment["GIT_TERMINAL_PROMPT"] = "0"
        if self.index:
            environment["UV_DEFAULT_INDEX"] = self.index
        if self.settings.ca_bundle:
            environment["SSL_CERT_FILE"] = str(self.settings.ca_bundle)
        command = [str(uv_program()), "pip", action, "--quiet", "--no-config"]
        command += ["--python", sys.executable, "--cache-dir", str(self.settings.cache / "uv")]
        command += ["--python-version", self.python, "--python-platform", _PLATFORM]
        done = process.run([*command, *arguments], cwd=self.folder, environment=environment)
        if done.returncode and "No solution found" in done.stderr:
            hint = "Check the stack's versions and packages against the index."
            raise CheckFailedError("these packages cannot be installed together", hint, done.stderr)
        if done.returncode and "Git operation failed" in done.stderr:
            hint = "Check its address and revision, git's login and the network."
            raise UnavailableError("a package cannot be fetched with git", hint, done.stderr)
        if done.returncode:
            hint = "Check the network, or name a mirror with --pypi-index or --rocm-index."
            raise UnavailableError("the package index cannot be read", hint, done.stderr)

    def pins(self, excluded: Sequence[str], preferred: Mapping[str, str]) -> list[str]:
        """A line for each package that image.txt leads to."""
        (self.folder / "excluded.in").write_text("\n".join(excluded))
        (self.folder / OVERRIDES).touch()
        # uv keeps the versions that it finds in its output file.
        output = self.folder / "pins.txt"
        output.write_text("".join(f"{name}=={version}\n" for name, version in preferred.items()))
        options = ["--excludes=excluded.in", f"--overrides={OVERRIDES}", "--output-file=pins.txt"]
        self.pip("compile", "image.txt", "--no-header", "--no-annotate", *options)
        return output.read_text().splitlines()

    def _described(self, pins: Sequence[str]) -> list[dict[str, Any]]:
        output = self.folder / "pylock.toml"
        output.unlink(missing_ok=True)
        (self.folder / "unhashed.in").write_text("\n".join(pins))
        self.pip("compile", "unhashed.in", "--no-deps", f"--output-file={output.name}")
        return list(tomllib.loads(output.read_text()).get("packages", ()))

    def hashed(self, pins: Sequence[str]) -> dict[str, LockedPackage]:
        """Hashes the files of these pins that suit the platform, which keeps a lock short."""
        return {entry["name"]: _locked(entry) for entry in self._described(pins)}

    def commits(self, pins: Sequence[str]) -> dict[str, LockedGitPackage]:
        return {
            entry["name"]: LockedGitPackage(
                repository=entry["vcs"]["url"],
                revision=entry["vcs"]["commit-id"],
                subdirectory=entry["vcs"].get("subdirectory"),
                version=entry.get("version"),
            )
            for entry in self._described(pins)
        }


@contextmanager
def _uv_with(settings: Settings, files: Files, python: str, index: str | None) -> Iterator[_Uv]:
    with tempfile.TemporaryDirectory(prefix="rocm-images-lock-") as folder:
        for path, content in files.items():
            write_file(Path(folder, path), content)
        yield _Uv(settings, python, index, Path(folder))


def unpack_wheel(
    settings: Settings, pin: str, python: str, index: str | None, folder: Path
) -> None:
    """Unpacks one package's wheel into a folder. None of its code is run."""
    options = [f"--target={folder}", "--link-mode=copy", "--no-deps", "--only-binary=:all:"]
    _Uv(settings, python, index, folder).pip("install", *options, pin)


def resolve_additions(
    settings: Settings,
    files: Files,
    *,
    python: str,
    excluded: Sequence[str],
    preferred: Mapping[str, str],
    installed: Mapping[str, str],
) -> LockedExtras:
    """Resolves image.txt among `files`, and pins what differs from the `installed` versions."""
    there = {f"{name}=={version}" for name, version in installed.items()}
    with _uv_with(settings, files, python, settings.pypi_index) as uv:
        pins = [pin for pin in uv.pins(excluded, {**preferred, **installed}) if pin not in there]
        from_git = [pin for pin in pins if " @ git+" in pin]
        from_index = [pin for pin in pins if pin not in from_git]
        return LockedExtras(
            packages=uv.hashed(from_index) if from_index else {},
            from_git=uv.commits(from_git) if from_git else {},
        )


def install_python(settings: Settings, packages: Sequence[str], python: str, folder: Path) -> None:
    """Installs packages and all that they need into a folder, for that version of Python."""
    uv = _Uv(settings, python, settings.pypi_index, folder)
    uv.pip("install", f"--target={folder}", "--link-mode=copy", *packages)


def resolve_python(
    settings: Settings,
    files: Files,
    *,
    python: str,
    index: str | None,
    excluded: Sequence[str] = (),
    preferred: Mapping[str, str] | None = None,
    known: Mapping[str, LockedPackage] | None = None,
    progress: Progress | None = None,
) -> dict[str, LockedPackage]:
    """Resolves image.txt among `files`, under the overrides in OVERRIDES if that is there too.

    `preferred` versions are kept wherever they fit, and `known` versions keep their hashes. With
    `progress`, packages are hashed one at a time, since that can mean downloading each.
    """
    known = known or {}
    packages = {}
    new = []
    with _uv_with(settings, files, python, index) as uv:
        for pin in uv.pins(excluded, preferred or {}):
            name, _, version = pin.partition("==")
            if name in known and known[name].version == version:
                packages[name] = known[name]
            else:
                new.append(pin)
        if progress:
            for number, pin in enumerate(new, 1):
                progress.status(f"hashing {pin} ({number} of {len(new)})")
                packages |= uv.hashed([pin])
        elif new:
            packages |= uv.hashed(new)
    return dict(sorted(packages.items()))


def resolve_conda(settings: Settings, specs: Sequence[str]) -> dict[str, LockedPackage]:
    """Resolves conda match specs for the images' platform, whatever this machine is."""
    require_build_extra("rattler")
    import rattler
    from rattler.exceptions import GatewayError, SolverError

    trust(settings.ca_bundle)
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
