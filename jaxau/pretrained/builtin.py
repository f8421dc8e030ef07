"""The built-in model, for use before any coding: tracked faces or another tool's AU traces in, phases out."""

from collections.abc import Sequence

import numpy as np

from jaxau import behaviours
from jaxau.data import InputError, Recording, frame_rate
from jaxau.pretrained import faces, traces
from jaxau.pretrained.faces import Reading
from jaxau.pretrained.segmenter import Trace, segment
from jaxau.results.events import event_spans
from jaxau.results.frames import Prediction, Predictions

__all__ = ["from_faces", "from_traces"]

_SIGMAS = 4  # an event rises at least this many times the noise
_LEAST_SHARE = {"AU45": 0.5}  # of the larger events' height; less is a twitch of the lid


def segmented(recordings: Sequence[Recording], readings: Sequence[dict[str, Reading]]) -> list[Predictions]:
    """The phases of all AUs in all recordings."""
    for r in (r for r in recordings if r.time is None and len(r) > 1 and not r.neutral.all()):
        raise InputError(f"{r.name} has no times, and the built-in model works in seconds. Give --fps.")
    shapes = []
    for r, found in zip(recordings, readings):
        time = np.arange(len(r), dtype=float) if r.time is None else r.time
        height = np.column_stack([own.level / own.least * (r.time is not None) for own in found.values()])
        noise = [traces.noise(own, rate) for rate in [frame_rate(time) or 1] for own in height.T.copy()]
        shapes.append(Trace(height, time, np.array(noise), np.equal(list(found), "AU45")))
    segments, results = iter(segment(shapes)), []
    for r, found in zip(recordings, readings):
        results.append(Predictions())
        for (au, reading), (phase, probabilities) in zip(found.items(), segments):
            blank = np.where(reading.coded, 0, np.nan)
            level, sides = reading.level + blank, None if reading.sides is None else reading.sides + blank[:, None]
            for start, stop in [] if reading.coded.all() else event_spans(phase + blank, r.time):
                if np.nanmax(level[start:stop]) < reading.least:  # it acted only where the gap was filled in
                    phase[start:stop], probabilities[start:stop] = 0, (1, 0, 0, 0)
            results[-1][au, "phase"] = Prediction(
                phase + blank,
                level,
                probabilities,
                np.array([reading.least]),
                level,
                sides,
                reading.rest,
                reading.rest_frame,
            )
    return results


def _graded(level: np.ndarray, least: float) -> np.ndarray:
    """Levels as intensities: the least that counts is grade A, and full travel is grade E."""
    return np.interp(level, [0, least, 5], [0, 1, 5])


def from_faces(recordings: Sequence[Recording]) -> list[Predictions]:
    """Phases and intensities in one person's recordings, whose features come from `faces.features`.

    Pictures with no times get intensities alone.
    """
    readings = faces.read(recordings)
    timed = [(r, found) for r, found in zip(recordings, readings) if r.time is not None]
    phases, results = iter(segmented([r for r, _ in timed], [found for _, found in timed])), []
    for r, found in zip(recordings, readings):
        predictions = Predictions() if r.time is None else next(phases)
        for au, reading in found.items():
            intensity = np.where(reading.coded, _graded(reading.level, reading.least), np.nan)
            sides = None if reading.sides is None else _graded(reading.sides, reading.least)
            if (phase := predictions.get((au, "phase"))) is not None:
                shown = np.where(phase.values > 0, np.maximum(intensity, 1), phase.values)
                sides = (
                    sides if sides is None else (sides + 1e-6) / (sides.max(1, keepdims=True) + 1e-6) * shown[:, None]
                )
                intensity, predictions[au, "phase"] = shown, phase._replace(sides=None)
            sides = sides if sides is None else sides + 0 * intensity[:, None]
            predictions[au, "intensity"] = Prediction(intensity, intensity, sides=sides)
        results.append(predictions)
    return results


def _trace_readings(
    recordings: Sequence[Recording], au: str, column: str, present: float, least: float
) -> list[Reading]:
    """One AU's trace in each of a person's recordings, above their rest."""

    def values(r: Recording, name: str) -> np.ndarray:
        return traces.filled(r.features[:, r.columns.index(name)].astype(float), r.evidence)

    rate = next((rate for r in recordings if (rate := frame_rate(r.time))), 30.0)
    each = [values(r, column) for r in recordings]
    pooled = np.concatenate([x[r.evidence] for r, x in zip(recordings, each)])
    named = np.concatenate([x[r.evidence & r.neutral] for r, x in zip(recordings, each)])
    if not len(pooled):
        return [Reading(x, None, r.face, 1.0) for r, x in zip(recordings, each)]
    sigma = traces.noise(pooled, rate)
    sigma = min(sigma, least / 2) if least else sigma  # more than this is movement
    rest = float(np.median(named)) if len(named) else min(traces.lowest_rest(pooled, rate, sigma), present)
    each = [np.where(r.evidence.any(), x, rest) for r, x in zip(recordings, each)]
    heights = [x - (traces.blink_rest(x, rate, rest, sigma) if au == "AU45" else rest) for x in each]
    every, steps = np.concatenate(heights), np.diff(np.unique(pooled))
    grain = steps.min() if len(steps) > 4 else 0  # a rounded trace flickers by its last digit
    sigma = max(sigma, grain / 3, 1e-6 * np.abs(pooled).max(), 1e-30)
    high = every[every > _SIGMAS * sigma]
    peak = float(np.quantile(high, 0.8)) if len(high) else 0.0
    if rest == present:
        least = max(least, 1e-30)
    elif traces.only_noise(every, sigma):
        least = max(least, 1.1 * every.max(), sigma)
    else:
        least = max(least, _SIGMAS * sigma, _LEAST_SHARE.get(au, 0 if least else 0.1) * peak)
    sided = [name for side in ("left", "right") if all((name := f"{au}_{side}") in r.columns for r in recordings)]
    return [
        Reading(
            height,
            np.column_stack([values(r, s) - rest for s in sided]).clip(0) if len(sided) == 2 else None,
            r.face,
            least,
            rest,
        )
        for r, height in zip(recordings, heights)
    ]


def from_traces(recordings: Sequence[Recording], present: float | None = None, least: float = 0.0) -> list[Predictions]:
    """Phases of each AU trace among the columns of one person's recordings.

    Args:
        recordings: Their columns are named like AU12 or AU12_intensity, and are higher when the AU acts.
        present: The value from which the tool counts an AU as present. Rest is never taken to be higher.
        least: The least rise that counts as an event, in the traces' unit.
    """
    columns = []
    for r in recordings:
        named = [(parts, column) for column in r.columns if (parts := behaviours.split_au(column))]
        columns.append({au: column for suffix in ("intensity", "") for (au, rest), column in named if rest == suffix})
        if not columns[-1]:
            raise InputError(
                f"{r.name} has no AU trace; its columns are {', '.join(r.columns[:8])}. "
                "Name a column like AU45, higher when more active, or give --model."
            )
    readings: list[dict[str, Reading]] = [{} for _ in recordings]
    for au, column in dict.fromkeys(pair for own in columns for pair in own.items()):
        having = [i for i, own in enumerate(columns) if own.get(au) == column]
        found = _trace_readings(
            [recordings[i] for i in having], au, column, np.inf if present is None else present, least
        )
        for i, reading in zip(having, found):
            readings[i][au] = reading
    return segmented(recordings, readings)
