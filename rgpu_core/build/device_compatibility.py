"""Checks that modules run on the device profile that they were linked for."""

from collections.abc import Callable, Iterable, Sequence

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import BuildError
from rgpu_core.base.job import Job
from rgpu_core.build.results import VariantBuild
from rgpu_core.build.variant_linker import VariantLinker
from rgpu_core.devices.derived_settings import find_requested_subjects
from rgpu_core.devices.model import DeviceProfile, Incompatibility
from rgpu_core.inspect.compatibility import find_incompatibilities
from rgpu_core.output.model import BuiltModule
from rgpu_core.settings.model import LinkOptions
lazy from rgpu_core.build.device_diagnostics import locate_incompatibilities
lazy from rgpu_core.link.linker import Linker


def check_variant_device(build: VariantBuild, device: DeviceProfile, linker: VariantLinker, job: Job) -> VariantBuild:
    def list_linkers() -> Iterable[Linker]:
        return (linker.parse_module(base_module).linker for base_module in build.base_modules)

    try:
        warnings = require_device_compatibility(build.modules, device, build.variant.link, list_linkers, job)
    except BuildError as error:
        return build.add_check_result(error.diagnostics, error.failure)
    return build.add_check_result(warnings)


def require_device_compatibility(
    modules: Sequence[BuiltModule],
    device: DeviceProfile,
    options: LinkOptions,
    list_linkers: Callable[[], Iterable[Linker]],
    job: Job,
) -> tuple[Diagnostic, ...]:
    """Raise `BuildError` if `modules` do not run on `device`. `list_linkers` is called only to locate the errors.

    A missing version, capability, extension or block layout that `options` name is returned as a warning instead.
    """
    incompatibilities: dict[str, tuple[Incompatibility, BuiltModule]] = {}
    for module in modules:
        for incompatibility in find_incompatibilities(module.info, device):
            incompatibilities.setdefault(incompatibility.message, (incompatibility, module))
    if not incompatibilities:
        return ()
    names = (*(options.capabilities or ()), *(options.extensions or ()), *options.validator)
    requested_subjects = find_requested_subjects(device, options.target, names)
    errors = [(item, module) for item, module in incompatibilities.values() if item.subject not in requested_subjects]
    prefix = f"does not run on {device.name}: "
    warnings = tuple(
        Diagnostic(level="warning", message=prefix + item.message)
        for item, _ in incompatibilities.values()
        if item.subject in requested_subjects
    )
    if not errors:
        return warnings
    locators = (linker.create_locator(options, job) for linker in list_linkers())
    diagnostics = locate_incompatibilities(errors, locators, prefix)
    hint = "change the shader, or set `device` to a profile file that describes your devices"
    if device.uses_wgpu:
        hint += ", or set `target` and `polyfills` instead of `device`"
    location = next(filter(None, (diagnostic.location for diagnostic in diagnostics)), None)
    message = f"the module does not run on {device.name}"
    raise BuildError(message, hint=hint, location=location, diagnostics=(*diagnostics, *warnings))
