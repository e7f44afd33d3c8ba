"""Installs conda-forge packages into a prefix: install_conda.py PREFIX SPEC_FILE.

The file holds one match spec per line. A locked spec ends in `[sha256=...]`.
"""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

from rattler import VirtualPackage, install, solve


async def install_specs(prefix: Path, specs: list[str]) -> None:
    channel = os.environ.get("CONDA_CHANNEL", "conda-forge")
    records = await solve([channel], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)
    # conda's own records hold the channel's URL, and with it any credentials.
    shutil.rmtree(prefix / "conda-meta")
    packages = sorted((r.name.normalized, str(r.version), str(r.build)) for r in records)
    (prefix / "conda-packages.json").write_text(json.dumps(packages))


if __name__ == "__main__":
    asyncio.run(install_specs(Path(sys.argv[1]), Path(sys.argv[2]).read_text().splitlines()))
    sys.stdout.flush()
    # rattler's threads can crash the interpreter while it shuts down.
    os._exit(0)
