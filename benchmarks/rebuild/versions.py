"""This checkout and the first release, each as a program."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rebuild import projects

FIRST_RELEASE = "5505b17"


@dataclass(frozen=True)
class Version:
    name: str
    tree: Path
    bytecode: Path
    """Where Python keeps what it compiles. An installed tool has its bytecode too."""

    def _environment(self) -> dict[str, str]:
        return os.environ | {
            "PYTHONPATH": f"{self.tree / 'src'}:{self.tree / 'tests'}",
            "PYTHONPYCACHEPREFIX": str(self.bytecode),
            "PYTHONDONTWRITEBYTECODE": "",
        }

    def python(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        """Runs Python with this version's package and test helpers, and exits if that fails."""
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.tree,
            env=self._environment(),
            capture_output=True,
            text=True,
        )
        if done.returncode:
            sys.exit(f"{done.stderr[-4000:]}\nerror: {self.name} exited with {done.returncode}")
        return done

    def run(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        return self.python("-m", "rocm_images", *arguments)

    def copy_project(self, root: Path) -> Any:
        self.python("-c", _COPY_PROJECT, root)
        return projects.ProjectDir(root)


_COPY_PROJECT = """
import pathlib, sys
from support.projects import ProjectDir
ProjectDir.copy_of_shipped(pathlib.Path(sys.argv[1]))
"""


def both_versions(folder: Path) -> tuple[Version, Version]:
    """Ours, and the released one from git's history."""
    tree = folder / FIRST_RELEASE
    tree.mkdir()
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=projects.CHECKOUT)
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    bytecode = folder / "bytecode"
    return Version("ours", projects.CHECKOUT, bytecode), Version("released", tree, bytecode)
