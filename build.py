#!/usr/bin/env python3
"""Runs `rocm-images` from this checkout, in its virtual environment if there is one."""

import os
import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    checkout = Path(__file__).resolve().parent
    python = checkout / ".venv" / "bin" / "python"
    if python.exists() and sys.prefix == sys.base_prefix:
        os.execv(python, [str(python), __file__, *sys.argv[1:]])
    sys.path.insert(0, str(checkout / "src"))
    runpy.run_module("rocm_images", run_name="__main__")
