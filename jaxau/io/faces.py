"""Which rows of a table are one person in one input."""

import re
from pathlib import PureWindowsPath

import numpy as np
import pandas as pd

from jaxau.data import InputError
from jaxau.io import timing
from jaxau.io.sheet import Sheet, key

INPUT = ("input", "clip", "recording", "video", "file", "filename")
FACE = ("face_id", "face")
_STRAY_FRAMES, _STRAY_SHARE = 12, 0.2  # a stray is never seen for longer, and far less than the main face


def inputs(sheet: Sheet) -> dict[str, Sheet]:
    """The rows of each video that a table covers. An input that is the only one has no name."""
    column, numbered = sheet.find(*INPUT), sheet.find(*timing.FRAME)
    if column is None:
        return {"": sheet}
    index, names = pd.factorize(sheet.text(column), sort=True)
    if len(names) == 1 or (len(names) == len(sheet) and not (numbered and sheet.whole(numbered).max() == 0)):
        return {"": sheet}  # one input, or one image file for each frame
    stems = [re.sub(r"\.\w{2,4}$", "", PureWindowsPath(name).name) for name in names]
    if len(set(stems)) < len(stems) or "" in stems:
        stems = [key(name) or "unnamed" for name in names]
    if len(set(stems)) < len(stems):
        stems = [f"{stem}_{i}" for i, stem in enumerate(stems)]
    groups = np.split(np.argsort(index, kind="stable"), np.cumsum(np.bincount(index))[:-1])
    return {stem: sheet.rows(rows) for stem, rows in zip(stems, groups)}


def boxes(sheet: Sheet) -> np.ndarray | None:
    """Left, top and width of each row's face, (rows, 3), where the tool gives them."""
    if sheet.find("facerectx") and sheet.find("facerecty") and sheet.find("facerectwidth"):
        return np.column_stack([sheet.numbers(sheet.require(f"facerect{part}")) for part in ("x", "y", "width")])
    if not {"box_left", "box_top", "box_right"} <= set(sheet.columns):
        return None
    left, top, right = (sheet.numbers(f"box_{edge}") for edge in ("left", "top", "right"))
    return np.column_stack([left, top, right - left])


def ids(sheet: Sheet) -> np.ndarray | None:
    """Each row's face id. A column named `face` may also say whether there is one, so it counts only if needed."""
    column, moment = sheet.find(*FACE), sheet.find(*timing.FRAME, *timing.TIME, *timing.MILLISECONDS)
    if column is None or (key(column) == "face" and moment and sheet.cells[moment].is_unique):
        return None
    return np.nan_to_num(sheet.numbers(column)).astype(int)


def _follow(box: np.ndarray, slot: np.ndarray) -> np.ndarray:
    """Number faces by nearness to where each was last seen."""
    track, last = np.zeros(len(box), int), np.zeros((0, 3))
    if (np.diff(slot) > 0).all() and (np.linalg.norm(np.diff(box[:, :2], axis=0), axis=1) < box[:-1, 2]).all():
        return track
    from scipy.optimize import linear_sum_assignment  # slow to load, and seldom needed

    order, counts = np.lexsort((box[:, 0], slot)), list[int]()
    for rows in np.split(order, np.flatnonzero(np.diff(slot[order])) + 1):
        distance = np.linalg.norm(box[rows, None, :2] - last[None, :, :2], axis=2) / last[None, :, 2]
        # A face that is long known has first claim, so that a stray beside it does not take it over.
        cost = np.where(distance < 1, distance + 0.5 * (np.array(counts) <= _STRAY_FRAMES), 9)
        matched = {i: j for i, j in zip(*linear_sum_assignment(cost)) if distance[i, j] < 1}
        for i, row in enumerate(rows):
            if i not in matched:
                matched[i], last = len(last), np.vstack([last, box[row]])
                counts.append(0)
            track[row], last[matched[i]] = matched[i], box[row]
            counts[matched[i]] += 1
    return track


def _is_stray(slot: np.ndarray, frames: np.ndarray, most_rows: int) -> bool:
    runs = np.split(frames[slot], np.flatnonzero(np.diff(slot) > 1) + 1)
    return len(slot) <= _STRAY_SHARE * most_rows and max(np.ptp(run) for run in runs) < _STRAY_FRAMES


def _join(tracks: dict[int, np.ndarray], slot: np.ndarray, place: np.ndarray | None) -> list[list[int]]:
    """Group ids into people, as a tracker gives a new id to a face that it lost.

    Among several people, a new id continues whoever is missing from its place; with no places, only if that is
    the one way to pair them.
    """
    slots = {number: set(slot[rows].tolist()) for number, rows in tracks.items()}

    def overlap(one: list[int], other: list[int]) -> bool:
        return not all(slots[a].isdisjoint(slots[b]) for a in one for b in other)

    people: list[list[int]] = []
    waiting = sorted(tracks, key=lambda number: slot[tracks[number][0]])
    while waiting:
        number = waiting.pop(0)
        missing = [person for person in people if not overlap(person, [number])]
        if missing and place is not None:
            last, here = [place[tracks[person[-1]][-1]] for person in missing], place[tracks[number][0]]
            nearest = int(np.argmin(np.abs(np.subtract(last, here))))
            others = [place[tracks[n][0]] for n in tracks if n != number and overlap([n], [number])]
            missing = [missing[nearest]] if all(abs(last[nearest] - here) < abs(x - here) / 2 for x in others) else []
        elif len(missing) == 1:
            starts = {n: slot[tracks[n][0]] for n in waiting if overlap([n], [number]) and not overlap([n], missing[0])}
            missing = (
                [] if any(start - slot[tracks[number][0]] <= _STRAY_FRAMES for start in starts.values()) else missing
            )
        if len(missing) == 1:
            missing[0].append(number)
        else:
            people.append([number])
    return people


def people(sheet: Sheet, line: timing.Timeline, seen: np.ndarray, face: int | None) -> dict[int | None, np.ndarray]:
    """The rows in which each person's face is `seen`, in order. A person who is the only one has no number."""
    box, track = boxes(sheet), ids(sheet)
    if box is not None:
        seen = seen & np.isfinite(box).all(1) if len(np.unique(line.slot)) < len(sheet) else seen
        box = box if np.isfinite(box[seen]).all() else None
    rows = np.argsort(line.slot, kind="stable")
    rows = rows if box is None and track is None else rows[seen[rows]]
    by_place = box is not None and (track is None or not sheet.find("face_id"))
    numbers = np.zeros(len(rows), int) if track is None else track[rows]
    numbers = _follow(box[rows], line.slot[rows]) if by_place and box is not None else numbers
    tracks = {number: rows[numbers == number] for number in np.unique(numbers).tolist()} or {face or 0: rows}
    for own in tracks.values():
        twice = np.diff(line.slot[own], prepend=-1) == 0
        if twice.any():
            column = sheet.require(*timing.FRAME, *timing.TIME, *timing.MILLISECONDS)
            sheet.fail(own[twice.argmax()], column, "comes twice. Keep one row a frame, or add a face_id column.")
    if len(tracks) > 1:
        most = max(map(len, tracks.values()))
        tracks = {n: own for n, own in tracks.items() if not _is_stray(line.slot[own], line.frame, most)}
    tracks = dict(enumerate(tracks.values())) if by_place else tracks
    slots = line.slot[np.concatenate(list(tracks.values()))]
    if len(np.unique(slots)) == len(slots):
        groups = [list(tracks)]
    elif by_place:
        groups = [[number] for number in tracks]
    else:
        across = sheet.find("pose_tx", "facerectx")
        groups = sorted(_join(tracks, line.slot, sheet.numbers(across) if across else None))
    if face is not None and face not in tracks:
        known = ", ".join(str(group[0]) for group in groups)
        raise InputError(f"{sheet.path} has no face {face}. Its faces are {known}.")
    groups = [group for group in groups if face is None or face in group]
    found = {group[0]: rows[np.isin(rows, np.concatenate([tracks[n] for n in group]))] for group in groups}
    return {number if len(found) > 1 else None: own for number, own in found.items()}
