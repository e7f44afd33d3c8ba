"""Writes the headers that only a ROCm build of torch has: hipify_headers.py INCLUDE_DIR OUT_DIR.

OUT_DIR goes before INCLUDE_DIR on the include path.
"""

import shutil
import sys
from pathlib import Path

from torch.utils.hipify.hipify_python import hipify

CUDA_FOLDERS = (
    "ATen/cuda",
    "ATen/native/cuda",
    "c10/cuda",
    "torch/csrc/inductor/aoti_torch/c",
    "torch/csrc/stable",
)

if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    for folder in CUDA_FOLDERS:
        shutil.copytree(source / folder, out / folder)
    hipify(str(out), output_directory=str(out), show_progress=False)
    # torch's own build would generate this one.
    (out / "c10/hip/impl/hip_cmake_macros.h").touch()
