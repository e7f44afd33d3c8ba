"""The parts of rebuild_speed.py. They use the tests' servers and project folders."""

import importlib
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))
engines, projects, proxies, services, staging = (
    importlib.import_module(f"support.{name}")
    for name in ("engines", "projects", "registry_proxy", "services", "staging")
)
