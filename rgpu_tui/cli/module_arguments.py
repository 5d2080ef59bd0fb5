"""Arguments that identify a module: a .spv file, a variant, or VARIANT@TARGET."""

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from rgpu_core import InputError
from rgpu_tui.cli.options import create_overrides, pop_workspace_selection
from rgpu_tui.cli.session import CliSession
lazy from rgpu_core import VariantBuild


def is_file_argument(argument: str) -> bool:
    path = Path(argument)
    return path.is_file() or path.name != argument or path.suffix.lower() == ".spv"


class VariantBuilder:
    """Builds single variants with the command's options, without writing to the output directory."""

    def __init__(self, session: CliSession, options: dict[str, Any]) -> None:
        self.workbench, self._crates, self._variants = pop_workspace_selection(session, options)
        self.job = session.create_job()
        self._overrides = create_overrides(options)

    def build_variant(self, argument: str = "") -> VariantBuild:
        name, _, target = argument.partition("@")
        overrides = replace(self._overrides, target=(target,)) if target else self._overrides
        variants = (name,) if name else self._variants
        result = self.workbench.build(self._crates, variants, overrides, write=False, job=self.job)
        if len(result.variants) > 1:
            matches = ", ".join(f"{build.subject}@{build.variant.link.target}" for build in result.variants[:8])
            selectors = "-p and VARIANT@TARGET" if name else "-p, --variant and --target"
            raise InputError(f"ambiguous variant: matches {matches}", hint=f"select one with {selectors}")
        # A variant that exceeds `max-bytes` fails but has modules, which the user needs to inspect.
        if not result.modules:
            result.raise_for_errors()
        return result.variants[0]
