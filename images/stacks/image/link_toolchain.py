"""Gives ROCm and the HIP compiler fixed names in /opt/toolchain: link_toolchain.py SURVEY."""

import json
import subprocess
import sys
from importlib import util
from pathlib import Path

TOOLCHAIN = Path("/opt/toolchain")


def development_root(rocm: Path) -> Path:
    if not util.find_spec("_rocm_sdk_core"):
        return rocm
    if not util.find_spec("rocm_sdk_devel"):
        sys.exit("error: the base image has AMD's pip SDK without rocm[devel], which vLLM needs")
    # Asking for the path unpacks the tree if the base has not.
    command = [sys.executable, "-m", "rocm_sdk", "path", "--root"]
    return Path(subprocess.check_output(command, text=True).splitlines()[-1])


def main(survey: Path) -> None:
    root = development_root(Path(json.loads(survey.read_text())["rocm"]))
    folders = [f for f in (root / "lib/llvm/bin", root / "llvm/bin") if (f / "clang++").exists()]
    if not folders:
        sys.exit(f"error: the base image has no HIP compiler in {root}; use a development image")
    TOOLCHAIN.mkdir(exist_ok=True)
    (TOOLCHAIN / "rocm").symlink_to(root)
    (TOOLCHAIN / "llvm-bin").symlink_to(folders[0])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
