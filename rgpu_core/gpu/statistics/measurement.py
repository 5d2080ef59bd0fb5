"""Answers statistics queries from the cache, and compiles the remaining entry points in parallel."""

import os
from collections.abc import Sequence
from itertools import count
from math import ceil

from msgspec.structs import replace

from rgpu_core.base.errors import Failure
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.cache.code_digest import compute_code_digest
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.events import Progress
from rgpu_core.gpu.statistics.compilers import GpuCompiler, find_compilers
from rgpu_core.gpu.statistics.model import CompileTask, EntryPointStatistics, StatisticsQuery
from rgpu_core.link.selection import is_entry_point_selected
lazy from rgpu_core.gpu.statistics.driver_session import compile_tasks

# The results of one module on one GPU, by execution model and entry point name.
type _Results = dict[str, EntryPointStatistics]

# Starting a worker takes as long as compiling about this many small entry points.
_MIN_TASKS_PER_WORKER = 12
# A crash, a timeout or a start failure may not recur.
_TRANSIENT_STATUSES = ("failed", "unavailable")
_PACKAGES_THAT_AFFECT_RESULTS = ("devices", "inspect", "gpu")


class _ModuleRecord:
    """The cache entry of one module on one GPU."""

    def __init__(self, compiler: GpuCompiler, module_digest: str, includes_assembly: bool, job: Job) -> None:
        key = (
            compute_code_digest(_PACKAGES_THAT_AFFECT_RESULTS),
            compiler.cache_key,
            module_digest,
            str(includes_assembly),
        )
        self._entry = CacheStore(job.context).get_entry(CacheKind.STATISTICS, *key)
        self.results: _Results = self._entry.load_record(dict[str, EntryPointStatistics]) or {}
        self.pending_tasks: dict[str, CompileTask] = {}

    def save_results(self) -> None:
        results = {key: result for key, result in self.results.items() if result.status not in _TRANSIENT_STATUSES}
        if results.keys() & self.pending_tasks:
            self._entry.save_record(results)


def run_queries(queries: Sequence[StatisticsQuery], job: Job) -> list[tuple[EntryPointStatistics, ...]]:
    """Return the results of each query, ordered by entry point and then by GPU. Installs nothing."""
    compilers = find_compilers({gpu: None for query in queries for gpu in query.gpus}, job)
    records: dict[str, dict[tuple[str, bool], _ModuleRecord]] = {gpu: {} for gpu in compilers}
    cells: list[list[tuple[CompileTask, _Results]]] = [[] for _ in queries]
    for query, query_cells in zip(queries, cells, strict=True):
        for module in query.modules:
            record_key = compute_digest(module.data), query.includes_assembly
            for entry_point in module.info.entry_points:
                if not is_entry_point_selected(entry_point.name, query.entry_points):
                    continue
                task = CompileTask(module, entry_point, query.includes_assembly)
                for gpu in query.gpus:
                    if isinstance(compiler := compilers[gpu], Failure):
                        results = {_get_task_key(task): task.create_result(gpu, "unavailable", compiler.message)}
                    else:
                        if record_key not in records[gpu]:
                            records[gpu][record_key] = _ModuleRecord(compiler, *record_key, job)
                        results = (record := records[gpu][record_key]).results
                        if _get_task_key(task) not in results:
                            record.pending_tasks[_get_task_key(task)] = task
                    query_cells.append((task, results))
    available_compilers = {gpu: compiler for gpu, compiler in compilers.items() if isinstance(compiler, GpuCompiler)}
    _compile_pending_tasks(
        [(compiler, list(records[gpu].values())) for gpu, compiler in available_compilers.items()], job
    )
    return [
        tuple(replace(results[_get_task_key(task)], source=task.module.source) for task, results in query_cells)
        for query_cells in cells
    ]


def _compile_pending_tasks(
    records_by_compiler: Sequence[tuple[GpuCompiler, Sequence[_ModuleRecord]]], job: Job
) -> None:
    batches: list[tuple[GpuCompiler, Sequence[tuple[_ModuleRecord, CompileTask]]]] = []
    max_worker_count = ceil((os.process_cpu_count() or 1) / max(len(records_by_compiler), 1))
    for compiler, records in records_by_compiler:
        if tasks := [(record, task) for record in records for task in record.pending_tasks.values()]:
            worker_count = max(min(max_worker_count, len(tasks) // _MIN_TASKS_PER_WORKER), 1)
            batches += ((compiler, tasks[start::worker_count]) for start in range(worker_count))

    subject = ", ".join({compiler.gpu: None for compiler, _ in batches})
    task_count, finished_counter = sum(len(tasks) for _, tasks in batches), count(1)

    def compile_batch(batch: tuple[GpuCompiler, Sequence[tuple[_ModuleRecord, CompileTask]]]) -> None:
        compiler, tasks = batch
        results = compile_tasks(compiler, [task for _, task in tasks], job)
        for (record, task), result in zip(tasks, results, strict=True):
            record.results[_get_task_key(task)] = result
            job.emit(Progress("stats", subject, next(finished_counter), task_count, result.entry_point))

    if not batches:
        return
    try:
        with job.report_stage("stats", subject):
            job.map(compile_batch, batches)
    finally:
        for _, records in records_by_compiler:
            for record in records:
                record.save_results()


def _get_task_key(task: CompileTask) -> str:
    return f"{task.entry_point.execution_model} {task.entry_point.name}"
