"""Stand-ins for /sys on hosts with AMD GPUs, laid out as the amdgpu driver does."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Card:
    target_version: int
    device_id: int
    gib: int
    product: str | None = None
    compute_partition: str | None = None
    memory_partition: str | None = None
    partitions: int = 1


RX_7900_XTX = Card(110000, 0x744C, 24)
RX_9070_XT = Card(120001, 0x7550, 16)
RX_6800 = Card(100300, 0x73BF, 16)
RYZEN_IGPU = Card(100306, 0x164E, 2)
STRIX_HALO = Card(110501, 0x1586, 96)
MI210 = Card(90010, 0x740F, 64, "AMD Instinct MI210")
MI300X = Card(90402, 0x74A1, 192, "AMD Instinct MI300X", "SPX", "NPS1")
MI300X_CPX = Card(90402, 0x74A1, 192, "AMD Instinct MI300X", "CPX", "NPS4", partitions=8)


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def _write_properties(folder, **values):
    _write(folder / "properties", "\n".join(f"{name} {value}" for name, value in values.items()))


def node_folder(root, number):
    return root / "class/kfd/kfd/topology/nodes" / str(number)


def write_sysfs(root, *cards, driver=None):
    """Node 0 is the CPU. The cards' nodes follow, with render minors from 128. Returns `root`."""
    _write_properties(node_folder(root, 0), cpu_cores_count=16, simd_count=0, gfx_target_version=0)
    if driver:
        _write(root / "module/amdgpu/version", driver)
    minor = 128
    for bus, card in enumerate(cards, start=3):
        device = root / f"bus/pci/devices/0000:{bus:02x}:00.0"
        _write(device / "device", hex(card.device_id))
        for name, value in {
            "product_name": card.product,
            "current_compute_partition": card.compute_partition,
            "current_memory_partition": card.memory_partition,
        }.items():
            if value:
                _write(device / name, value)
        for partition in range(card.partitions):
            node = node_folder(root, minor - 127)
            _write_properties(
                node,
                cpu_cores_count=0,
                simd_count=192,
                gfx_target_version=card.target_version,
                vendor_id=0x1002,
                device_id=card.device_id,
                location_id=bus << 8 | partition,
                domain=0,
                drm_render_minor=minor,
            )
            size = card.gib * 1024**3 // card.partitions
            _write_properties(node / "mem_banks/0", heap_type=1, size_in_bytes=size)
            owner = root / f"devices/platform/amdgpu_xcp_{minor}" if partition else device
            render = root / f"class/drm/renderD{minor}"
            for folder in (owner, render):
                folder.mkdir(parents=True, exist_ok=True)
            (render / "device").symlink_to(owner)
            minor += 1
    return root
