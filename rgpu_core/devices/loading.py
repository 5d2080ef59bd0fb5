"""Resolves a `device` setting to a profile: a built-in name, `local`, or a Vulkan Profiles file."""

import os
from pathlib import Path

from msgspec.structs import replace

from rgpu_core.base.errors import InputError, NotReadyError, suggest_name
from rgpu_core.base.files import MIB, read_bytes
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.devices.built_in import BUILT_IN_DEVICES, OFFICIAL_PROFILE_NAMES
from rgpu_core.devices.model import DeviceProfile, LocalProfileQuery
from rgpu_core.devices.profile_file import parse_profile

LOCAL_DEVICE = "local"
MAX_PROFILE_BYTES = 16 * MIB
_DEVICE_NAMES = (*BUILT_IN_DEVICES, LOCAL_DEVICE)


def resolve_device_key(text: str, base_directory: Path) -> str:
    """Return a built-in name, `local`, or an absolute path. `FILE#NAME` selects a profile within a file."""
    text = text.strip()
    for name in (*_DEVICE_NAMES, *OFFICIAL_PROFILE_NAMES):
        if normalize_name(name) == normalize_name(text):
            return OFFICIAL_PROFILE_NAMES.get(name, name)
    if ".json" in text.casefold() or "/" in text or "\\" in text:
        # Path.expanduser raises for `~name` if the user does not exist.
        return str((base_directory / os.path.expanduser(text)).absolute())  # noqa: PTH111
    hint = suggest_name(text, _DEVICE_NAMES) or f"use {', '.join(_DEVICE_NAMES)}, or a Vulkan Profiles .json file"
    raise InputError(f"unknown device `{text}`", hint=hint)


def get_profile_path(key: str) -> Path | None:
    """Return the file that a key from `resolve_device_key` refers to, or None."""
    path, _ = _split_key(key)
    return None if key in _DEVICE_NAMES else path


def _split_key(key: str) -> tuple[Path, str | None]:
    file, _, profile_name = key.rpartition("#")
    has_profile_name = file.casefold().endswith(".json") and profile_name.isidentifier()
    return (Path(file), profile_name) if has_profile_name else (Path(key), None)


def load_device(name: str, query_local_profile: LocalProfileQuery | None = None) -> DeviceProfile:
    """Load the profile `name`, which may be a relative path. `query_local_profile` is called only for `local`."""
    key = resolve_device_key(name, Path())
    if key in BUILT_IN_DEVICES:
        return BUILT_IN_DEVICES[key]
    if key != LOCAL_DEVICE:
        path, profile_name = _split_key(key)
        return parse_profile(read_bytes(path, limit=MAX_PROFILE_BYTES), str(path), profile_name)
    if query_local_profile is None:
        raise NotReadyError("the local GPU has not been queried")
    return replace(parse_profile(query_local_profile(), "the local GPU's profile"), name=LOCAL_DEVICE)
