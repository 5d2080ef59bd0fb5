"""Creates a workspace with a single shader crate, and resolves its settings."""

import os
import textwrap

from rgpu_core.devices.loading import load_device
from rgpu_core.settings.device import apply_devices
from rgpu_core.settings.resolve import resolve_settings
from rgpu_core.settings.schema import Overrides
from tests.workspace.helpers import PROGRAM, SHADER_SOURCE, create_crate_files, format_build_script, scan_files

FEATURES = "[features]\nfast = []\nlow-memory = []\n"


def create_shader_crate(root, package="", workspace="", calls=None):
    """`package` and `workspace` are appended to the manifests. `calls` is a method chain on a `SpirvBuilder`."""
    host = {} if calls is None else create_crate_files("app", main=PROGRAM, build=format_build_script("../gpu", calls))
    manifest = '[workspace]\nmembers = ["*"]\n' + textwrap.dedent(workspace)
    shader = create_crate_files("gpu", FEATURES + textwrap.dedent(package), lib=SHADER_SOURCE)
    return scan_files(root, shader, host, manifest=manifest).get_crate("gpu")


def resolve_with_devices(crate, overrides=None):
    return apply_devices(resolve_settings(crate, os.environ, overrides), load_device)


def resolve_crate(root, package="", workspace="", calls=None, **overrides):
    return resolve_with_devices(create_shader_crate(root, package, workspace, calls), Overrides(**overrides))


def resolve_variant(*args, **kwargs):
    [variant] = resolve_crate(*args, **kwargs).variants
    return variant
