"""Hand-made binaries, written from the formats' descriptions so that any field can be made to lie.

A code object here is a header with no instructions. tests/integration/test_inspect_hip.py reads a
real compiler's output; for kpack there is only what is made here.
"""

import hashlib
import struct
import zlib

import msgpack
import zstandard

MACH = {
    "gfx906": 0x2F, "gfx90a": 0x3F, "gfx942": 0x4C, "gfx950": 0x4F, "gfx1030": 0x36,
    "gfx1100": 0x41, "gfx1101": 0x46, "gfx1151": 0x4A, "gfx1201": 0x4E, "gfx11-generic": 0x54,
    "gfx9-generic": 0x51, "gfx9-4-generic": 0x5F, "gfx1399": 0xEE,
}  # fmt: skip


def elf_header(machine=62, flags=0, table=0, count=0, names=0):
    fields = (3, machine, 1, 0, 0, table, flags, 64, 56, 0, 64, count, names)
    return struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\x02\x01\x01", *fields)


def code_object(target, body=bytes(64)):
    return elf_header(224, MACH[target.partition(":")[0]]) + body


def bundle(*targets, code=None, prefix="hipv4-amdgcn-amd-amdhsa--"):
    """`code` replaces the content of the entries that it names."""
    entries = {"host-x86_64-unknown-linux-gnu-": b""}
    entries |= {prefix + t: (code or {}).get(t, code_object(t)) for t in targets}
    offset = 32 + sum(24 + len(name) for name in entries)
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(entries))
    for name, content in entries.items():
        table += struct.pack("<QQQ", offset, len(content), len(name)) + name.encode()
        offset += len(content)
    return table + b"".join(entries.values())


def compressed(plain, version=3, method=1, raw_size=None, payload=None):
    payload = payload or (zstandard.compress(plain) if method else zlib.compress(plain))
    layout = "<4sHHQQ8s" if version == 3 else "<4sHHII8s"
    sizes = struct.calcsize(layout) + len(payload), raw_size or len(plain)
    digest = hashlib.md5(plain).digest()[:8]
    return struct.pack(layout, b"CCOB", version, method, *sizes, digest) + payload


def fatbin(*bundles):
    return b"".join(content + bytes(-len(content) % 4096) for content in bundles)


def elf_ends(sizes):
    """What goes before and after sections of these sizes, by name, to make an ELF file."""
    names = b"\0" + b"".join(name.encode() + b"\0" for name in [*sizes, ".shstrtab"])
    table, offset = bytes(64), 64
    for name, size in {**sizes, ".shstrtab": len(names)}.items():
        position = names.index(b"\0" + name.encode() + b"\0") + 1
        kind = 3 if name == ".shstrtab" else 1
        table += struct.pack("<IIQQQQIIQQ", position, kind, 0, 0, offset, size, 0, 0, 1, 0)
        offset += size
    return elf_header(table=offset, count=len(sizes) + 2, names=len(sizes) + 1), names + table


def elf_file(sections):
    head, tail = elf_ends({name: len(content) for name, content in sections.items()})
    return head + b"".join(sections.values()) + tail


def library(*bundles):
    return elf_file({".hip_fatbin": fatbin(*bundles)})


def kpack_library(kernel_name, *search_paths):
    reference = {"kernel_name": kernel_name, "kpack_search_paths": search_paths}
    return elf_file({".hip_fatbin": bytes(4096), ".rocm_kpack_ref": msgpack.packb(reference)})


def kpack(target, *kernel_names, zstd=True, code=None, **overrides):
    """One code object for each library. `overrides` replace keys of the table of contents."""
    kernels = [code or code_object(target) for _ in kernel_names]
    contents = {
        "format_version": 1,
        "group_name": "test",
        "gfx_arch_family": target,
        "gfx_arches": [target],
        "toc": {
            f"{name}#0": {target: {"type": "hsaco", "ordinal": ordinal}}
            for ordinal, name in enumerate(kernel_names)
        },
    }
    if zstd:
        frames = [zstandard.compress(kernel) for kernel in kernels]
        data = struct.pack("<I", len(frames))
        data += b"".join(struct.pack("<I", len(frame)) + frame for frame in frames)
        contents |= {"compression_scheme": "zstd-per-kernel", "zstd_offset": 64}
        contents |= {"zstd_size": len(data)}
    else:
        data, size = b"".join(kernels), len(kernels[0])
        blobs = [{"offset": 64 + n * size, "size": size} for n in range(len(kernels))]
        contents |= {"compression_scheme": "none", "blobs": blobs}
    header = struct.pack("<4sIQ", b"KPAK", 1, 64 + len(data)).ljust(64, b"\0")
    return header + data + msgpack.packb(contents | overrides)


def with_field(content, offset, layout, value):
    changed = bytearray(content)
    struct.pack_into(layout, changed, offset, value)
    return bytes(changed)
