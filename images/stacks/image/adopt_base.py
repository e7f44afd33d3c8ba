"""Creates /opt/vllm as an environment on top of the base's packages: adopt_base.py SURVEY.

The base's own files stay as they are. What is installed later goes to /opt/vllm, and wins.
"""

import json
import re
import shutil
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

PREFIX = Path("/opt/vllm")
SITE_PACKAGES = PREFIX / f"lib/python{sysconfig.get_python_version()}/site-packages"

# What only the base can supply: PyPI has nothing by these names, or a build for CUDA.
ROCM_PACKAGE = re.compile(
    r"torch(vision|audio)?|(pytorch-|amd-)?triton(-rocm)?|amdsmi"
    r"|rocm(-.+)?|amd-torch(vision)?-device-.+"
)


def adopt(record: Path, distribution: metadata.Distribution) -> None:
    """uv sees only the records that are real folders in the environment's own site-packages."""
    skipped = shutil.ignore_patterns("direct_url.json")
    shutil.copytree(record, SITE_PACKAGES / record.name, ignore=skipped)
    for name in {file.parts[0] for file in distribution.files or ()} - {"..", "__pycache__"}:
        source, link = record.parent / name, SITE_PACKAGES / name
        if source.exists() and not link.exists():
            link.symlink_to(source)


def main(survey: Path) -> None:
    if PREFIX.exists():
        sys.exit(f"error: the base image already has {PREFIX}; name the image that it was built on")
    venv.create(PREFIX, symlinks=True)
    folders = json.loads(survey.read_text())["path"]
    (SITE_PACKAGES / "base-image.pth").write_text(
        "".join(f"import site; site.addsitedir({folder!r})\n" for folder in folders)
    )
    seen = set()
    for record in (path for folder in folders for path in sorted(Path(folder).glob("*.*-info"))):
        distribution = metadata.Distribution.at(record)
        name = re.sub(r"[_.]+", "-", record.stem.partition("-")[0]).lower()
        if record.is_dir() and ROCM_PACKAGE.fullmatch(name) and name not in seen:
            seen.add(name)
            adopt(record, distribution)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
