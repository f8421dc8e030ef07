"""All that was found in one recording, as tables."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxau.data import Recording, Task
from jaxau.io.manifest import Source
from jaxau.results import events
from jaxau.results.frames import Prediction, frame_table

ESTIMATE = "estimated intensity"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """All predictions for one face in one recording of T frames.

    Attributes:
        source: Where it came from.
        recording: Its frames and times.
        predictions: For each behaviour and task.
        units: What each behaviour's peaks and speeds are measured in.
        head: Yaw, pitch, roll and tracking quality, each (T,), where the face was tracked.
        points: The tracked points in pixels, NaN with no face, (T, P, 2).
        cuts: The rows at which a new shot begins.
    """

    source: Source
    recording: Recording
    predictions: Mapping[tuple[str, Task], Prediction]
    units: Mapping[str, str]
    head: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    points: np.ndarray | None = None
    cuts: tuple[int, ...] = ()

    def __repr__(self) -> str:
        face = f"a face in {self.recording.face.mean():.1%}"
        cuts = f", {len(self.cuts) + 1} shots" if self.cuts else ""
        return f"{self.recording.name}: {len(self.recording)} frames{cuts}, {face}, {len(self.events)} events"

    def _repr_html_(self) -> str:
        return self.events.to_html(index=False, max_rows=30, float_format="%.3f")

    @property
    def boxes(self) -> np.ndarray | None:
        """The tracked face's left, top, right and bottom in pixels, (T, 4)."""
        return None if self.points is None else np.hstack([self.points.min(1), self.points.max(1)])

    @property
    def rest(self) -> dict[str, float]:
        """The level that the built-in model took as rest for each AU."""
        return {name: found.rest for (name, _), found in self.predictions.items() if found.rest is not None}

    @property
    def rest_frame(self) -> int | None:
        """A row that shows the rest face, if it lies in this recording."""
        return next((found.rest_frame for found in self.predictions.values() if found.rest_frame is not None), None)

    @property
    def frames(self) -> pd.DataFrame:
        """A row for each frame."""
        return self.some_frames(slice(None))

    def some_frames(self, rows: slice) -> pd.DataFrame:
        """A stretch of `frames`."""
        head = {name: values[rows] for name, values in self.head.items()}
        head |= {"cut": np.isin(range(len(self.recording))[rows], self.cuts).astype(np.int8)} if head else {}
        return frame_table(self.recording.rows(rows), {k: p.rows(rows) for k, p in self.predictions.items()}, head)

    @functools.cached_property
    def events(self) -> pd.DataFrame:
        """A row for each event. `unit` names what `peak` and the speeds are measured in."""
        rows = []
        for (name, task), found in self.predictions.items():
            if task != "phase" or self.recording.time is None or found.probabilities is None:
                continue
            graded, unit = self.predictions.get((name, "intensity")), self.units[name]
            if graded is not None:
                level = graded.values
            elif found.level is not None:
                level = found.level
            else:
                resting = found.score[(found.values == 0) & np.isfinite(found.score)]
                level, unit = found.score - (np.median(resting) if len(resting) else 0), "ordinal score"
            sides, confidence = (graded or found).sides, 1 - found.probabilities[:, 0]
            listed = events.find_events(
                found.values, self.recording.time, level, confidence, bool(graded), sides, self.cuts
            )
            rows += [{"recording": self.recording.name, "au": name, "unit": unit} | event for event in listed]
        return pd.DataFrame(rows, columns=[*events.COLUMNS, "unit", *events.SIDE_COLUMNS])

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each behaviour: its rate, durations, peak, speeds, co-occurrence and seconds seen."""
        time = self.recording.time
        lengths = np.zeros(len(self.recording)) if time is None else np.diff(events.frame_edges(time))
        phases = {name: found.values for (name, task), found in self.predictions.items() if task == "phase"}
        seen, active = (np.array([lengths[values >= least].sum() for values in phases.values()]) for least in (0, 1))
        table = events.summarise(self.events, list(phases), seen)
        table.insert(0, "face_share", self.recording.face.mean())
        table.insert(0, "recording", self.recording.name)
        return table.assign(seconds=seen, share_active=active / np.where(seen > 0, seen, np.nan))
