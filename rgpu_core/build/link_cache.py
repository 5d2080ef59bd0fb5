"""Stores link results, so that a no-op build neither parses nor links."""

import functools
import os

import msgspec
from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.errors import Failure
from rgpu_core.base.files import compute_digest
from rgpu_core.build.plan import VariantPlan
from rgpu_core.cache.code_digest import compute_code_digest
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.compile.model import BaseModule
from rgpu_core.link.model import CapabilityUse, LinkedModule
from rgpu_core.output.model import BuiltModule
from rgpu_core.settings.model import LinkOptions
from rgpu_core.toolchain.model import SpirvTools

_PACKAGES_THAT_AFFECT_MODULES = ("spirv", "devices", "link", "inspect", "output", "build")


class LinkResult(Struct, frozen=True):
    modules: tuple[BuiltModule, ...]
    needs: tuple[CapabilityUse, ...]
    failure: Failure | None = None
    seconds: float = 0


class _LinkRecord(Struct, frozen=True):
    code_digest: str
    # Empty if the result must be linked again.
    inputs_digest: str
    result: LinkResult


class LinkCacheEntry:
    """The last result for one crate, source and set of options. An edit replaces it, so the cache does not grow."""

    def __init__(
        self,
        plan: VariantPlan,
        base_module: BaseModule,
        options: LinkOptions,
        tools: SpirvTools | None,
        context: Context,
    ) -> None:
        self.plan, self.base_module, self.options, self.tools = plan, base_module, options, tools
        key = _compute_value_digest((plan.crate.path, base_module.source_name, options, plan.variant.compile))
        self._entry = CacheStore(context).get_entry(CacheKind.VARIANTS, key)
        naga = os.fsencode(context.environment.get("RGPU_NAGA", ""))
        self._inputs_digest = _compute_value_digest((base_module, tools, naga))

    def load_result(self) -> LinkResult | None:
        record = self._record
        return record.result if record and record.inputs_digest == self._inputs_digest else None

    def load_previous_modules(self) -> list[LinkedModule]:
        """Return the modules that were linked from other inputs. The linker reuses those with unchanged content."""
        return [module.linked for module in self._record.result.modules] if self._record else []

    def save_result(self, result: LinkResult) -> None:
        # A module has no key if its optimizer was skipped, failed or was killed.
        is_final = self.tools is None or all(module.linked.cache_key for module in result.modules)
        self._entry.save_record(
            _LinkRecord(
                compute_code_digest(_PACKAGES_THAT_AFFECT_MODULES), self._inputs_digest if is_final else "", result
            )
        )

    @functools.cached_property
    def _record(self) -> _LinkRecord | None:
        record = self._entry.load_record(_LinkRecord)
        return record if record and record.code_digest == compute_code_digest(_PACKAGES_THAT_AFFECT_MODULES) else None


def _compute_value_digest(value: object) -> str:
    return compute_digest(msgspec.msgpack.encode(value, order="deterministic", enc_hook=os.fsencode))
