"""Analysing and writing one subject's recordings: here, in other processes, or on a cluster."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import os
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxau.data import InputError
from jaxau.io.folder import OutputFolder
from jaxau.io.manifest import Source
from jaxau.results.run_records import Record, Row

if TYPE_CHECKING:
    from jaxau.results.analysis import Analysis
    from jaxau.study.base import Model

_TABLES_A_PROCESS = 24  # fewer do not repay its start
_CORES_A_VIDEO = 2  # decoding and tracking have threads of their own
_MOST_PROCESSES = 16  # each holds JAX, and about half a gigabyte


class Task(NamedTuple):
    """A source, the record that it will have, and the records that this replaces: first its own."""

    source: Source
    record: Record
    replaced: list[Record]
    is_done: bool  # it is read only to calibrate its subject's other recordings


class Job(NamedTuple):
    """What all tasks of a run share."""

    out: Path
    inputs: frozenset[Path]
    models: Sequence["Model"]
    run: Row
    wants_analyses: bool


class Outcome(NamedTuple):
    """What became of one subject's tasks."""

    attempted: list[str]  # the ids of their records
    lines: list[str]
    analyses: list["Analysis"]
    errors: list[InputError]
    warnings: list[Warning]


OnError = Callable[[Source, InputError], None]
Writer = Callable[[OutputFolder, Task], tuple[list[str], list["Analysis"]]]
"""Writes one task's results, and gives the lines to say and its analyses."""


@functools.lru_cache(1)
def _folder(out: Path, inputs: frozenset[Path], started: str) -> OutputFolder:
    """One for each run and process, so that the ledger is read once."""
    return OutputFolder(out, inputs)


def _recordings(job: Job, tasks: Sequence[Task], on_error: OnError) -> Writer:
    from jaxau.results.run_files import write_results
    from jaxau.study.predict import analyse

    found = list(analyse([task.source for task in tasks], job.models, on_error))

    def write(folder: OutputFolder, task: Task) -> tuple[list[str], list["Analysis"]]:
        analyses = [analysis for analysis in found if analysis.source is task.source]
        named = write_results(folder, analyses, task.record, task.replaced) if analyses else []
        return list(map(str, named)), named

    return write


def _photos(job: Job, tasks: Sequence[Task], on_error: OnError) -> Writer:
    from jaxau.results.run_files import write_photos
    from jaxau.study.photos import analyse_photos

    marked = [task.source.replace(columns={"record": task.record.id}) for task in tasks]
    table = analyse_photos(marked, job.models, on_error)

    def write(folder: OutputFolder, task: Task) -> tuple[list[str], list["Analysis"]]:
        if not len(table) or not len(own := table[table.record == task.record.id].drop(columns="record")):
            return [], []
        write_photos(folder, own, task.source, task.record, task.replaced)
        faces = own.select_dtypes("number").notna().any(axis=1)
        return [f"{task.source.name}: a face in {own.photo[faces].nunique()} of {own.photo.nunique()} photos"], []

    return write


def perform(job: Job, tasks: Sequence[Task]) -> Outcome:
    """Analyse sources that are calibrated together, and write their results."""
    from jaxau.parallel import one_blas_thread

    folder, waiting = _folder(job.out, job.inputs, job.run["started"]), [task for task in tasks if not task.is_done]
    outcome = Outcome([task.record.id for task in waiting], [], [], [], [])
    with one_blas_thread(), warnings.catch_warnings(record=True) as caught:
        read = _photos if tasks[0].source.is_photos else _recordings
        write, is_whole = read(job, tasks, lambda _, error: outcome.errors.append(error)), not outcome.errors
        for task in waiting:
            notes = [str(warning.message) for warning in caught if str(task.source.path) in str(warning.message)]
            # Results that lack a recording of their subject are made again by the next run.
            record = dataclasses.replace(task.record, notes=notes, settings=task.record.settings if is_whole else "")
            try:
                lines, analyses = write(folder, task._replace(record=record))
            except InputError as error:
                outcome.errors.append(error)
                continue
            outcome.lines.extend(lines)
            outcome.analyses.extend(analyses if job.wants_analyses else ())
    outcome.warnings.extend(warning.message for warning in caught if isinstance(warning.message, Warning))
    return outcome


def _processes(groups: Sequence[Sequence[Task]]) -> int:
    """As many as the cores can serve and the work repays."""
    if len(groups) < 2:
        return 1
    import joblib

    sources, cores = [task.source for group in groups for task in group], joblib.cpu_count()
    tables = sum(source.is_table or source.is_photos for source in sources)
    wanted = max(min(tables // _TABLES_A_PROCESS, cores), min(len(sources) - tables, cores // _CORES_A_VIDEO))
    return min(wanted, _MOST_PROCESSES)


def _end_with(parent: int) -> None:
    """Make a worker end when the run is killed, which would else leave it waiting for work."""

    def watch() -> None:
        while os.getppid() == parent or sys.platform == "win32":  # there a launcher may stand between the two
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _anywhere(task: Task) -> Task:
    """The task with absolute paths, for a worker with another working folder."""
    paths = {name: value.absolute() for name, value in vars(task.source).items() if isinstance(value, Path)}
    return task._replace(source=task.source.replace(**paths))


def _dask(address: str) -> Any:
    try:
        from distributed import Client

        return Client(address, timeout=10, set_as_default=False)
    except ImportError as error:
        raise InputError("A cluster needs Dask. Install it with: pip install 'jaxau[dask]'") from error
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from error


def outcomes(
    job: Job, groups: Sequence[Sequence[Task]], jobs: int | str | concurrent.futures.Executor | None
) -> Iterator[Outcome]:
    """`perform` each group, and give the outcomes as they come."""
    with contextlib.ExitStack() as stack:
        if isinstance(jobs, str):
            jobs = stack.enter_context(_dask(jobs)).get_executor(pure=False)
        if isinstance(jobs, concurrent.futures.Executor):
            executor, job = jobs, job._replace(out=job.out.absolute())
            groups = [list(map(_anywhere, group)) for group in groups]
        elif (count := min(jobs or _processes(groups), len(groups))) > 1:
            from joblib.externals.loky import ProcessPoolExecutor  # unlike the standard one, needs no __main__ guard

            executor = ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),))
            stack.callback(executor.shutdown, kill_workers=True)  # type: ignore[call-arg]
        else:
            yield from (perform(job, group) for group in groups)
            return
        futures = {executor.submit(perform, job, group) for group in groups}
        stack.callback(lambda: [future.cancel() for future in futures])
        for future in concurrent.futures.as_completed(futures):
            futures.remove(future)
            try:
                yield future.result()
            except concurrent.futures.BrokenExecutor as error:
                raise InputError(
                    "A worker process was killed, perhaps for want of memory. Run again with --jobs 1 to go on."
                ) from error
