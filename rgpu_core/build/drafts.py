"""Editing of draft variants: saved variants with `Overrides` that are not written to the manifest."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, structs

from rgpu_core.base.diagnostics import SettingFix
from rgpu_core.settings.model import AUTO, POLYFILLS, Variant
from rgpu_core.settings.schema import DEVICE_KEYS, Overrides
lazy from rgpu_core.build.results import VariantBuild

type CapabilityMode = Literal["off", "allowed", "polyfilled"]

_POLYFILL_BY_CAPABILITY = frozendict({capability: polyfill for polyfill, capability in POLYFILLS.items()})


class DraftEditor(Struct, frozen=True):
    """Derives new overrides from `overrides`, which resolve to `variant`. A `name` is a capability or an extension."""

    variant: Variant
    overrides: Overrides = Overrides()

    def list_modes(self, name: str) -> tuple[CapabilityMode, ...]:
        return ("off", "allowed", "polyfilled") if name in _POLYFILL_BY_CAPABILITY else ("off", "allowed")

    def get_mode(self, name: str) -> CapabilityMode:
        link = self.variant.link
        if _POLYFILL_BY_CAPABILITY.get(name) in link.polyfills:
            return "polyfilled"
        return "allowed" if link.auto or name in (link.capabilities or ()) or name in (link.extensions or ()) else "off"

    def set_modes(self, modes: Mapping[str, CapabilityMode]) -> Overrides:
        """Override only the settings whose value changes, so that the others are still inherited."""
        link, overrides = self.variant.link, self.overrides
        capabilities, extensions = set(link.capabilities or ()), set(link.extensions or ())
        polyfills = set(link.polyfills)
        for name, mode in modes.items():
            allowed_names = extensions if name.startswith("SPV_") else capabilities
            allowed_names.discard(name)
            polyfills.discard(_POLYFILL_BY_CAPABILITY.get(name, ""))
            if mode == "polyfilled":
                polyfills.add(_POLYFILL_BY_CAPABILITY[name])
            elif mode == "allowed":
                allowed_names.add(name)
        if capabilities != (link.capabilities or set()):
            overrides = structs.replace(overrides, capabilities=(*sorted(capabilities), *[AUTO] * link.auto))
        if extensions != (link.extensions or set()):
            overrides = structs.replace(overrides, extensions=tuple(sorted(extensions)))
        if polyfills != link.polyfills:
            overrides = structs.replace(overrides, polyfills=tuple(sorted(polyfills)))
        return overrides

    def apply_fix(self, fix: SettingFix) -> Overrides:
        if fix.key == "polyfills":
            return self.set_modes({POLYFILLS[fix.value]: "polyfilled"})
        return self.set_modes({fix.value: "allowed"})

    def toggle_auto(self) -> Overrides:
        link = self.variant.link
        capabilities = (*sorted(link.capabilities or ()), *[AUTO] * (not link.auto))
        return structs.replace(self.overrides, capabilities=capabilities)

    def toggle_polyfills(self, build: VariantBuild) -> Overrides | None:
        """Polyfill the integer widths that `build` lacks or declares; failing that, allow the polyfilled widths.

        Return None if there is no width to toggle.
        """
        missing_names = [POLYFILLS[fix.value] for fix in list_setting_fixes(build) if fix.key == "polyfills"]
        declared_names = {name for module in build.modules for name in module.info.capabilities}
        if names := missing_names or declared_names & _POLYFILL_BY_CAPABILITY.keys():
            return self.set_modes(dict.fromkeys(names, "polyfilled"))
        if self.variant.link.polyfills and not self.variant.device:
            return self.set_modes({POLYFILLS[polyfill]: "allowed" for polyfill in self.variant.link.polyfills})
        return None

    def set_target(self, target_name: str) -> Overrides:
        return structs.replace(self.overrides, target=(target_name,))

    def set_device(self, device: str) -> Overrides:
        """Set `device`, and clear the overrides that would take precedence over the values derived from it."""
        return structs.replace(self.overrides, device=device, **dict.fromkeys(DEVICE_KEYS))


def list_setting_fixes(build: VariantBuild) -> list[SettingFix]:
    fixes = (fix for diagnostic in build.diagnostics for fix in diagnostic.fixes)
    return list(dict.fromkeys(fix for fix in fixes if isinstance(fix, SettingFix)))


def list_missing_capabilities(build: VariantBuild) -> list[str]:
    """Return the capabilities and extensions that the code uses and the variant does not allow."""
    return [fix.value for fix in list_setting_fixes(build) if fix.key in ("capabilities", "extensions")]
