"""The GPUs that Mesa compiles for without the hardware. To support another, add a row to `GPU_MODELS`."""

from msgspec import Struct

LOCAL_GPU = "local"


class MesaDriver(Struct, frozen=True):
    # The name in `NAME_icd.json` and `libvulkan_NAME.so`.
    name: str
    # The name in `libNAME_noop_drm_shim.so`, a library that emulates the kernel driver.
    shim: str
    # The environment variable that selects the GPU which the shim emulates.
    variable: str | None = None
    # Before Mesa 26.0, this variable selects the GPU without a shim.
    shimless_variable: str | None = None


class GpuModel(Struct, frozen=True):
    title: str
    driver: MesaDriver
    # The value of the driver's variable.
    selector: str = ""


_RADV = MesaDriver("radeon", "amdgpu", "AMDGPU_GPU_ID", "RADV_FORCE_FAMILY")
_NVK = MesaDriver("nouveau", "nouveau", "NOUVEAU_CHIPSET")
_TURNIP = MesaDriver("freedreno", "freedreno", "FD_GPU_ID")
_HONEYKRISP = MesaDriver("asahi", "asahi")

GPU_MODELS = frozendict(
    {
        "amd-gcn4": GpuModel("Radeon RX 580", _RADV, "polaris10"),
        "amd-rdna2": GpuModel("Radeon RX 6800", _RADV, "navi21"),
        "amd-rdna3": GpuModel("Radeon RX 7900", _RADV, "navi31"),
        "amd-rdna4": GpuModel("Radeon RX 9070", _RADV, "gfx1201"),
        "steam-deck": GpuModel("Steam Deck", _RADV, "vangogh"),
        "nvidia-turing": GpuModel("GeForce RTX 2080 Ti", _NVK, "162"),
        "nvidia-ampere": GpuModel("GeForce RTX 3090", _NVK, "172"),
        "nvidia-ada": GpuModel("GeForce RTX 4090", _NVK, "192"),
        "adreno-660": GpuModel("Adreno 660", _TURNIP, "660"),
        "adreno-740": GpuModel("Adreno 740", _TURNIP, "740"),
        "apple-m1": GpuModel("Apple M1", _HONEYKRISP),
    }
)
GPU_NAMES = (*GPU_MODELS, LOCAL_GPU)
# One GPU of each vendor.
DEFAULT_GPUS = ("amd-rdna3", "nvidia-ada", "adreno-740", "apple-m1")
