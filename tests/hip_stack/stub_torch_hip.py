"""Lets HIP extensions load beside a CPU torch: stub_torch_hip.py PACKAGE_DIR.

It makes a library of the GPU symbols that torch and hipBLAS would supply, and links the extensions
to it. Each function aborts when called. Any other missing symbol still fails the import.
"""

import re
import subprocess
import sys
from pathlib import Path

STUB = "libtorch_hip_stub.so"
LIBRARIES = "/opt/vllm/lib"
TORCH_GPU = re.compile(r"_ZNK?(3c10|2at)(4cuda|3hip).*|(aoti_)?torch_\w*(cuda|hip)\w*|hipblas\w+")
# A host-only object refers to the device code that was left out.
ABSENT_DEVICE_CODE = re.compile(r"__hip_fatbin\w*")


def symbols(kind, *libraries):
    command = ["nm", "--dynamic", "--just-symbols", f"--{kind}-only", *libraries]
    return set(subprocess.check_output(command, text=True).split())


def stub_source(missing):
    lines = ["#include <stdlib.h>"]
    for name in sorted(missing):
        if TORCH_GPU.fullmatch(name):
            lines.append(f"void {name}(void) {{ abort(); }}")
        elif ABSENT_DEVICE_CODE.fullmatch(name):
            lines.append(f"const char {name}[4096];")
    return "\n".join([*lines, ""])


def main(package):
    extensions = sorted(package.glob("*.so"))
    in_torch = symbols("defined", f"{LIBRARIES}/libtorch_cpu.so", f"{LIBRARIES}/libc10.so")
    source = stub_source(symbols("undefined", *extensions) - in_torch)
    print(source)
    command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", package.parent / STUB]
    command += [f"-L{LIBRARIES}", f"-Wl,-rpath,{LIBRARIES},--no-as-needed", "-ltorch_cpu", "-lc10"]
    subprocess.run(command, input=source, text=True, check=True)
    for extension in extensions:
        subprocess.run(["patchelf", "--add-needed", STUB, extension], check=True)
        subprocess.run(["patchelf", "--add-rpath", "$ORIGIN/..", extension], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
