"""From a study to a folder of results, with what is already there left alone."""

import collections
import dataclasses
import datetime
import json
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING

from jaxau.data import InputError, subject_key
from jaxau.io.files import PathLike, existing
from jaxau.io.folder import OutputFolder, tag
from jaxau.io.inputs import split_inputs
from jaxau.io.manifest import Source, Study, named_apart
from jaxau.results import run_info
from jaxau.results.run_jobs import Job, Outcome, Task, outcomes
from jaxau.results.run_records import Record, Records, contents, origin
from jaxau.results.run_tables import Tables

if TYPE_CHECKING:
    from jaxau.results.analysis import Analysis
    from jaxau.study.base import Model


def _files(source: Source) -> list[Path]:
    return [file for file in (source.path, source.landmarks, source.neutral) if isinstance(file, Path)]


def _calibration(source: Source) -> list[object]:
    """All of a source that shapes its own and its subject's predictions."""
    import joblib

    marks = None if isinstance(source.landmarks, Path | None) else joblib.hash(source.landmarks)
    neutral = source.neutral if isinstance(source.neutral, tuple) else None
    return [*map(contents, _files(source)), source.input, source.part, source.fps, source.rotate, neutral, marks]


def _plan(
    study: Study, records: Records, run: Mapping[str, object], errors: list[InputError]
) -> tuple[list[list[Task]], list[Task]]:
    """Each subject's tasks, unless all are done, and the tasks that are done."""
    folder, groups = records.folder, dict[object, list[tuple[Source, Record, list[Record]]]]()
    for source, (record, others) in zip(study, records.match(study)):
        among = [person["manifest"].get("face") for other in others for person in other.people]
        if isinstance(source.face, int) and source.face in among:
            twice = f"the results of all faces in {source.path}, so face {source.face} would count twice"
            errors.append(InputError(f"{folder.path} has {twice}. Choose another --out."))
            continue
        person = subject_key(source.subject) if source.subject else source
        groups.setdefault((person, source.is_photos), []).append((source.replace(name=record.name), record, others))
    planned, finished = [], []
    for group in groups.values():
        shared = tag(json.dumps([run["code"], run["model_hash"], [_calibration(source) for source, *_ in group]]))
        tasks = []
        for source, record, others in group:
            place = origin(source, folder.path) | {"contents": contents(source.path)}
            written = [shared, place, source.subject, source.carried, [str(file.absolute()) for file in _files(source)]]
            new = dataclasses.replace(record, origin=place, settings=tag(json.dumps(written)), run=dict(run))
            new.reviewed = contents(source.labels) if run["review"] and isinstance(source.labels, Path) else ""
            extras = {
                extra for extra in ("review", "thumbnails") if run[extra] and not (source.is_table or source.is_photos)
            }
            is_done = (
                new.settings == record.settings
                and all(record.run[extra] for extra in extras)
                and (new.reviewed == record.reviewed or "review" not in extras)
                and all((folder.path / name).exists() for name in record.files)
            )
            tasks.append(Task(source, new, [record, *(others if source.face == "all" else ())], is_done))
        finished += [task for task in tasks if task.is_done]
        planned += [] if all(task.is_done for task in tasks) else [tasks]
    return planned, finished


class _Progress:
    """Says how far a run is, and how long the rest should take, going by the sizes of files."""

    def __init__(self, groups: Sequence[Sequence[Task]], say: Callable[[str], None]) -> None:
        tasks = [task for group in groups for task in group if not task.is_done]
        uses = collections.Counter(task.source.path for task in tasks)
        sizes = {
            path: sum(f.stat().st_size for f in path.glob("*") if f.is_file()) + path.stat().st_size for path in uses
        }
        self._left = {task.record.id: 1 + sizes[task.source.path] / uses[task.source.path] for task in tasks}
        self._count, self._size, self._began, self._say = len(tasks), sum(self._left.values()), time.monotonic(), say
        self._start_up = 10.0  # at most these seconds before the first result go on loading and compiling

    def show(self, outcome: Outcome) -> None:
        for identity in outcome.attempted:
            del self._left[identity]
        left = sum(self._left.values())
        elapsed = time.monotonic() - self._began
        self._start_up = min(self._start_up, elapsed)
        seconds = round((elapsed - self._start_up) * left / (self._size - left))
        wait = f", {datetime.timedelta(seconds=seconds)} left" if self._left and elapsed > self._start_up + 1 else ""
        for line in outcome.lines:
            self._say(f"[{self._count - len(self._left)}/{self._count}{wait}] {line}" if self._count > 1 else line)


def write_predictions(
    study: Study,
    models: Sequence["Model"],
    out: PathLike,
    review: bool = False,
    done: Callable[["Analysis"], None] | None = None,
    *,
    thumbnails: bool = False,
    jobs: int | str | Executor | None = None,
    say: Callable[[str], None] = lambda line: None,
    about: Mapping[str, object] = {},
) -> list[InputError]:
    """Analyse recordings and write all their files. Gives the errors of those that failed; the others finish.

    Args:
        study: The recordings. Those whose results in `out` are up to date are passed over.
        models: With none, the built-in model runs.
        out: The folder.
        review: Also write each video with the results drawn on it.
        done: Called with each new analysis, once its files are written.
        thumbnails: Show each event's face in the report.
        jobs: How many processes to use, a Dask scheduler's address, or an executor. By default, what pays off.
        say: Called with each line of progress.
        about: More entries for `run.json`.
    """
    errors, sources = list[InputError](), list[Source]()
    for source in {(s.path.resolve(), s.input, s.part): s for s in study}.values():
        try:
            existing(source.path)
            sources += split_inputs(source)
        except InputError as error:
            errors.append(error)
    if not sources:
        return errors
    inputs = {
        file for file in map(Path.resolve, {f for s in study for f in _files(s)}) if file.parent == Path(out).resolve()
    }
    records = Records(folder := OutputFolder(out, inputs))
    tables, run = Tables(folder, records), run_info.describe(models, review, thumbnails) | dict(about)
    folder.sweep()
    groups, finished = _plan(named_apart(sources), records, run, errors)
    if finished:
        say(f"{len(finished)} of {len(sources)} recordings have up-to-date results in {out}, and are left as they are.")
    for note in dict.fromkeys(note for task in finished for note in task.replaced[0].notes):
        warnings.warn(note, stacklevel=2)
    job, progress = Job(folder.path, frozenset(inputs), models, run, done is not None), _Progress(groups, say)
    try:
        for outcome in outcomes(job, groups, jobs):
            tables.write(last=False)
            for warning in outcome.warnings:
                warnings.warn(warning, stacklevel=2)
            errors += outcome.errors
            progress.show(outcome)
            for analysis in outcome.analyses:
                if done:
                    done(analysis)
    finally:
        tables.write()
    return errors
