"""All that was found in one recording, as tables."""

import dataclasses
import functools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxau.data import Recording, Task, sorted_aus
from jaxau.io.manifest import Source
from jaxau.results import events
from jaxau.results.frames import Prediction, frame_table

GEOMETRIC = "geometric estimate"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Analysis:
    """All predictions for one recording. `units` says what each AU's phase model measures levels in."""

    source: Source
    recording: Recording
    predictions: Mapping[tuple[str, Task], Prediction]
    units: Mapping[str, str]

    @property
    def geometric(self) -> bool:
        """Whether the predictions rest on geometric estimates."""
        return GEOMETRIC in self.units.values()

    def __repr__(self) -> str:
        face = f"a face in {self.recording.face.mean():.1%}"
        kind = " (geometric estimates, not FACS intensities)" if self.geometric else ""
        return f"{self.recording.name}: {len(self.recording)} frames, {face}, {len(self.events)} events{kind}"

    def _repr_html_(self) -> str:
        return self.events.to_html(index=False, max_rows=30, float_format="%.3f")

    @property
    def frames(self) -> pd.DataFrame:
        """A row for each frame."""
        return frame_table(self.recording, dict(self.predictions))

    @functools.cached_property
    def events(self) -> pd.DataFrame:
        """A row for each event. `unit` names what `peak` and the speeds are measured in."""
        rows = []
        for (au, task), found in self.predictions.items():
            if task != "phase" or self.recording.time is None or found.probabilities is None:
                continue
            graded = self.predictions.get((au, "intensity"))
            if graded is not None:
                level, unit = graded.values, "intensity"
            elif found.level is not None:
                level, unit = found.level, self.units[au]
            else:
                resting = found.score[(found.values == 0) & np.isfinite(found.score)]
                level, unit = found.score - (np.median(resting) if len(resting) else 0), "ordinal score"
            listed = events.find_events(
                found.values, self.recording.time, level, 1 - found.probabilities[:, 0], graded is not None
            )
            rows += [{"recording": self.recording.name, "au": au, "unit": unit} | event for event in listed]
        return pd.DataFrame(rows, columns=[*events.COLUMNS, "unit"])

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each AU: its rate, phase durations, peak, speeds and co-occurrence."""
        time, face = self.recording.time, self.recording.face
        seconds = 0 if time is None else np.diff(events.frame_edges(time))[face].sum()
        table = events.summarise(
            self.events, sorted_aus(au for au, task in self.predictions if task == "phase"), seconds
        )
        table.insert(0, "face_share", face.mean())
        table.insert(0, "recording", self.recording.name)
        return table
