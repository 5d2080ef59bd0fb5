"""The messages of the worker's `statistics` command."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

from .protocol import PipelineDescription

EXTENSION = "VK_KHR_pipeline_executable_properties"


class StatisticsRequest(TypedDict):
    """The result is a `StatisticsResponse`."""

    command: Literal["statistics"]
    device_index: int
    features: Sequence[tuple[str, str]]
    extensions: Sequence[str]
    pipeline: PipelineDescription
    # The stage whose executables are reported.
    stage: Literal["COMPUTE", "VERTEX", "FRAGMENT"]
    includes_assembly: bool


class ExecutableDescription(TypedDict):
    name: str
    subgroup_size: int
    statistics: Mapping[str, bool | int | float]
    # The driver's textual representations by name, in the order of its compiler stages.
    representations: Mapping[str, str]


class StatisticsResponse(TypedDict):
    executables: Sequence[ExecutableDescription]
    # Set if the driver rejected the pipeline. The worker continues.
    error: str | None
