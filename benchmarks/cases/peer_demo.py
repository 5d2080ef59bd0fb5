"""Compares rebuilds of a small crate with cargo-gpu. Selecting a toolchain disables the demo's prebuilt module."""

import itertools
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks.harness import TOOLCHAIN, BenchmarkContext, Row, Sample, Timing, collect_samples, time_call
from benchmarks.peer import ToolUnderTest, prepare_peer, prepare_rgpu, require_same_entry_points
from rgpu_core import Overrides, Workbench
from rgpu_core.demo.workspace import write_demo
from rgpu_tui.formatting import format_size

CRATE_FLAGS = ("--shader-crate", "shaders")
# The rows that build one variant use the last.
VARIANTS = list(
    itertools.product(
        ("vulkan1.1", "vulkan1.3", "vulkan1.4", "vulkan1.2"), (("Int64", "Int8"), ("Int64", "Int16"), ("Int64",))
    )
)
MANIFEST, SOURCE = "shaders/Cargo.toml", "shaders/src/draw.rs"
PANIC_STRATEGY_TABLE = (
    '[package.metadata.rust-gpu.build]\nshader-panic-strategy = "UNSOUND_DO_NOT_USE_UndefinedBehaviorViaUnreachable"\n'
)


def _create_flags(target: str, capabilities: tuple[str, ...]) -> list[str]:
    return [*CRATE_FLAGS, "--target", f"spirv-unknown-{target}", *(f"--capabilities={name}" for name in capabilities)]


DEFAULT_FLAGS = _create_flags(*VARIANTS[-1])


def run_case(context: BenchmarkContext) -> Iterator[Row]:
    cache = context.directory / "cache"
    rgpu, peer = (
        prepare_rgpu(write_demo(context.directory / "rgpu"), cache),
        prepare_peer(write_demo(context.directory / "peer")),
    )
    variants = VARIANTS[-2:] if context.quick else VARIANTS

    cold_sample = _build_all_variants(rgpu, variants)
    disk_bytes = _measure_disk_usage(rgpu.root / "target", cache)
    peer_builds = []
    for index, (target, capabilities) in enumerate(variants):
        peer_builds.append(peer.build(*_create_flags(target, capabilities)))
        require_same_entry_points(
            rgpu.validate_entry_points("shaders", target, f"v{index}"), peer.validate_entry_points("shaders", target)
        )
    total = Sample(sum(sample.seconds for sample in peer_builds), max(sample.peak_bytes for sample in peer_builds))
    remark = f"disk: {format_size(disk_bytes)} against {format_size(_measure_disk_usage(peer.root / 'target'))}"
    goal = None if context.quick else 10
    yield Row(
        f"{len(variants)} variants from cold",
        Timing.from_samples([cold_sample]),
        Timing.from_samples([total]),
        goal_ratio=goal,
        remark=remark,
    )

    def time_switch(target: str, capabilities: tuple[str, ...]) -> Sample:
        shutil.rmtree(cache / "variants")
        return rgpu.build(*_create_flags(target, capabilities))

    switches = Timing.from_samples(time_switch(*variant) for variant in VARIANTS)
    yield Row("Another target or capability set", switches, Timing.from_samples(peer_builds[1:]), goal_ratio=100)
    yield Row(
        "The same, through the Python API",
        _time_previews(rgpu),
        Timing.from_samples(peer_builds[1:]),
        goal_ratio=100,
    )

    def time_new_workspace(index: int) -> Sample:
        return prepare_rgpu(write_demo(context.directory / f"new-{index}"), cache).build(*DEFAULT_FLAGS)

    yield Row(
        "A new workspace",
        Timing.from_samples(map(time_new_workspace, range(3))),
        Timing.from_samples(peer_builds[:1]),
        goal_ratio=15,
    )

    rgpu.build(*DEFAULT_FLAGS)
    no_op_timings = [
        collect_samples(context.run_count, lambda tool=tool: tool.build(*DEFAULT_FLAGS)) for tool in (rgpu, peer)
    ]
    yield Row("Nothing to do", *no_op_timings, goal_ratio=4)

    def time_edit(tool: ToolUnderTest) -> Sample:
        _edit_source(tool)
        return tool.build(*DEFAULT_FLAGS)

    edits = [
        Timing.from_samples(samples)
        for samples in zip(*((time_edit(rgpu), time_edit(peer)) for _ in range(context.run_count)), strict=True)
    ]
    require_same_entry_points(rgpu.validate_entry_points("shaders"), peer.validate_entry_points("shaders"))
    yield Row("One-line edit", *edits, goal_ratio=2)
    yield Row(
        "One-line edit, from save to output in watch mode",
        _time_watch_mode(rgpu, context.run_count),
        edits[1],
        goal_ratio=3,
    )

    def time_panic_strategy_change(tool: ToolUnderTest) -> Timing:
        tool.replace_text(MANIFEST, "[lints]", f"{PANIC_STRATEGY_TABLE}\n[lints]")
        return Timing.from_samples([tool.build(*DEFAULT_FLAGS)])

    yield Row(
        "Another panic strategy", time_panic_strategy_change(rgpu), time_panic_strategy_change(peer), goal_ratio=25
    )
    require_same_entry_points(rgpu.validate_entry_points("shaders"), peer.validate_entry_points("shaders"))


def _build_all_variants(rgpu: ToolUnderTest, variants: list[tuple[str, tuple[str, ...]]]) -> Sample:
    tables = "".join(
        f'[package.metadata.rgpu.variants.v{index}]\ntarget = "{target}"\ncapabilities = {list(capabilities)}\n'
        for index, (target, capabilities) in enumerate(variants)
    )
    rgpu.replace_text(MANIFEST, "[lints]", f"{tables}[lints]")
    sample = rgpu.build()
    rgpu.replace_text(MANIFEST, tables, "")
    return sample


def _edit_source(tool: ToolUnderTest) -> None:
    """Change a constant, so that every edit produces different code."""
    text = (tool.root / SOURCE).read_text(encoding="utf-8")
    old_term = text.partition("(energy + ")[2].partition(")")[0]
    tool.replace_text(SOURCE, f"(energy + {old_term})", f"(energy + {float(old_term) + 1})")


def _time_watch_mode(rgpu: ToolUnderTest, run_count: int) -> Timing:
    command = [*rgpu.command, *DEFAULT_FLAGS, "--watch", "--json"]
    env = os.environ | rgpu.env
    with subprocess.Popen(
        command, cwd=rgpu.root, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as watcher:

        def rebuild_on_save() -> None:
            previous_module = (rgpu.output / "shaders.spv").read_bytes()
            _edit_source(rgpu)
            watcher.stdout.readline()
            if (rgpu.output / "shaders.spv").read_bytes() == previous_module:
                raise RuntimeError("the watch reported a build, and the module is unchanged")

        def time_save() -> Sample:
            time.sleep(0.5)
            return time_call(rebuild_on_save)

        try:
            watcher.stdout.readline()
            return collect_samples(run_count, time_save)
        finally:
            watcher.terminate()


def _time_previews(rgpu: ToolUnderTest) -> Timing:
    """Preview each variant, as a picker in the app does."""
    with mock.patch.dict(os.environ, rgpu.env):
        workbench = Workbench(rgpu.root, toolchain=TOOLCHAIN)
        shutil.rmtree(Path(rgpu.env["RGPU_CACHE_DIR"], "variants"))

        def preview_variant(target: str, capabilities: tuple[str, ...]) -> None:
            (build,) = workbench.preview("shaders", "default", Overrides(target=(target,), capabilities=capabilities))
            if not build.modules[0].linked.validated:
                raise RuntimeError(f"the preview for target {target} was not validated")

        return Timing.from_samples(time_call(lambda variant=variant: preview_variant(*variant)) for variant in VARIANTS)


def _measure_disk_usage(*directories: Path) -> int:
    """Return the allocated bytes. A file with several hard links is counted once."""
    statuses = (path.lstat() for directory in directories for path in directory.rglob("*"))
    return sum({status.st_ino: status.st_blocks * 512 for status in statuses}.values())
