"""From a study to a folder of results, with what is already there left alone."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from jaxau.data import InputError, subject_key
from jaxau.io.files import PathLike
from jaxau.io.folder import OutputFolder
from jaxau.io.manifest import Source, Study, named_apart
from jaxau.results.run_records import Record, Records, contents, origin
from jaxau.results.run_tables import Tables

if TYPE_CHECKING:
    from jaxau.results.analysis import Analysis
    from jaxau.study.base import Model


def _inputs(source: Source) -> list[Path]:
    files = (source.path, source.labels, source.landmarks, source.neutral)
    return [file for file in files if isinstance(file, Path)]


def write_predictions(
    study: Study,
    models: Sequence[Model],
    out: PathLike,
    review: bool = False,
    done: Callable[[Analysis], None] | None = None,
) -> list[InputError]:
    """Analyse recordings and write all their files. Gives the errors of those that failed; the others finish."""
    from jaxau.results.run_files import write_results
    from jaxau.study.predict import analyse

    folder, errors = OutputFolder(out, (file for source in study for file in _inputs(source))), list[InputError]()
    records = Records(folder)
    tables = Tables(folder, records)
    folder.sweep()
    sources = named_apart(list({(s.path.resolve(), s.input, s.part): s for s in study}.values()))
    people: dict[object, dict[Source, tuple[Record, list[Record]]]] = {}
    for source, (record, others) in zip(sources, records.match(sources)):
        key = subject_key(source.subject) if source.subject else source
        people.setdefault(key, {})[source.replace(name=record.name)] = record, others
    try:
        for group in people.values():
            found = list(analyse(list(group), models, lambda _, error: errors.append(error)))
            for source, (record, others) in group.items():
                if analyses := [analysis for analysis in found if analysis.source is source]:
                    new = dataclasses.replace(
                        record, origin=origin(source, folder.path) | {"contents": contents(source.path)}
                    )
                    try:
                        named = write_results(folder, analyses, new, [record, *others * (source.face == "all")], review)
                    except InputError as error:
                        errors.append(error)
                        continue
                    tables.write(last=False)
                    for analysis in named:
                        if done:
                            done(analysis)
    finally:
        tables.write()
    return errors
