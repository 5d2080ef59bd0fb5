"""The document of `stats`, and the statistics in that of `diff`."""

from collections.abc import Iterable

from rgpu_core.schema.document import Document, convert_document
lazy from rgpu_core.build.results import VariantBuild
lazy from rgpu_core.gpu.statistics.comparison import StatisticsChange
lazy from rgpu_core.gpu.statistics.model import EntryPointStatistics


class MetricsDocument(Document):
    status: str
    message: str | None
    instructions: int | None
    registers: int | None
    spills: int | None
    code_bytes: int | None
    occupancy: int | None


class EntryPointStatisticsDocument(MetricsDocument):
    crate: str | None
    variant: str | None
    target: str | None
    source: str | None
    entry_point: str
    execution_model: str
    gpu: str
    device: str | None
    driver: str | None
    subgroup_size: int | None
    raw: dict[str, bool | int | float] | None
    assembly: str | None


class StatisticsDocument(Document):
    statistics: list[EntryPointStatisticsDocument]


class StatisticsChangeDocument(Document):
    source: str | None
    entry_point: str
    gpu: str
    driver: str | None
    before: MetricsDocument
    after: MetricsDocument


def create_statistics_document(
    groups: Iterable[tuple[VariantBuild | None, Iterable[EntryPointStatistics]]],
) -> Document:
    """The build of a group is None for a file."""
    return StatisticsDocument(
        [
            convert_document(
                EntryPointStatisticsDocument,
                result,
                crate=build and build.crate.name,
                variant=build and build.variant.name,
                target=build and str(build.variant.link.target),
                raw=result.raw or None,
            )
            for build, results in groups
            for result in results
        ]
    )


def convert_statistics_change(change: StatisticsChange) -> StatisticsChangeDocument:
    return convert_document(StatisticsChangeDocument, change.after, before=change.before, after=change.after)
