"""Writes matrix.schema.json from the models in the package."""

import json
from pathlib import Path

from rocm_images.plan.matrix import editor_schema

if __name__ == "__main__":
    target = Path(__file__).resolve().parents[1] / "matrix.schema.json"
    target.write_text(json.dumps(editor_schema(), indent=2) + "\n")
