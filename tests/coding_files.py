"""Writers of made-up coding in every format, as each tool lays it out. They share no code with the readers."""

import gzip
import json
import zipfile
from typing import NamedTuple
from xml.sax.saxutils import escape

FPS, SECONDS = 25, 4


class Event(NamedTuple):
    """Frames from `start` to before `stop`. `phase` may be empty."""

    clip: str
    person: str
    behaviour: str
    start: int
    stop: int
    phase: str

    def seconds(self, shift=0.0):
        return round(self.start / FPS + shift, 3), round(self.stop / FPS + shift, 3)


class Study(NamedTuple):
    clips: list
    people: list
    behaviours: list
    events: list
    offset: float

    def of(self, clip):
        return [event for event in self.events if event.clip == clip]


def table(path, rows, delimiter="\t", encoding="utf-8"):
    path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows), encoding)
    return path


def clock(seconds, mark="."):
    return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", mark)


def eaf(path, tiers, media=()):
    """`tiers` are (name, attributes, [(start, end, value)]) in seconds, and `media` (URL, origin)."""
    slots, body = [], ""
    for name, attributes, marks in tiers:
        body += f'<TIER TIER_ID="{escape(name)}" {attributes}>'
        for start, end, value in marks:
            slots += [start, end]
            n = len(slots)
            body += (
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{n}" TIME_SLOT_REF1="t{n - 2}" '
                f'TIME_SLOT_REF2="t{n - 1}"><ANNOTATION_VALUE>{escape(value)}</ANNOTATION_VALUE>'
                "</ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body += "</TIER>"
    links = "".join(f'<MEDIA_DESCRIPTOR MEDIA_URL="{url}" TIME_ORIGIN="{round(s * 1000)}"/>' for url, s in media)
    order = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{i}" TIME_VALUE="{round(s * 1000)}"/>' for i, s in enumerate(slots))
    text = f"<ANNOTATION_DOCUMENT><HEADER>{links}</HEADER><TIME_ORDER>{order}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"
    path.write_text(text, "utf-8")
    return path


def spreadsheet(folder, study):
    rows = [(f"{e.clip}.mp4", e.person, e.behaviour, *e.seconds(), e.phase) for e in study.events]
    return table(folder / "all.csv", [("Video", "Subject", "Behaviour", "Start", "End", "Phase"), *rows], ",")


def spreadsheet_of_frames(folder, study):
    rows = [(e.clip, e.person, e.behaviour, e.start, e.stop - 1, e.phase) for e in study.events]
    return table(folder / "all.csv", [("clip", "participant", "au", "start_frame", "end_frame", "phase"), *rows], ";")


def frame_table(folder, study):
    said = {(*e[:3], f): e.phase or "active" for e in study.events for f in range(e.start, e.stop)}
    rows = [
        (clip, person, f, *(said.get((clip, person, b, f), "neutral") for b in study.behaviours))
        for clip in study.clips
        for person in study.people
        for f in range(FPS * SECONDS)
    ]
    return table(folder / "all.tsv", [("clip", "subject", "frame", *(f"{b}_phase" for b in study.behaviours)), *rows])


def elan_two_cameras(folder, study):
    """A file for each clip, whose video is the second camera and was started earlier."""
    origin, files = min(study.offset, 0.2), {}
    for clip in study.clips:
        tiers = [("speech", "", [(0, 1, "well, no")])]
        for person in study.people:
            for b in study.behaviours:
                marks = [(*e.seconds(-origin), e.phase) for e in study.of(clip) if e[1:3] == (person, b)]
                tiers.append((f"{b} {person}", f'PARTICIPANT="{person}"', marks))
        media = [("file:///v/room.mp4", 7), (f"file:///v/{clip.replace(' ', '%20')}.mp4", origin)]
        files[clip] = eaf(folder / f"{clip}.eaf", tiers, media)
    return files


def elan_dependent_tiers(folder, study):
    """People only in the tiers' names, and phases on a tier of their own."""
    files = {}
    for clip in study.clips:
        tiers = []
        for person in study.people:
            for b in study.behaviours:
                own, name = [e for e in study.of(clip) if e[1:3] == (person, b)], f"{person}_{b}"
                tiers.append((name, "", [(*e.seconds(), "") for e in own]))
                phases = [(*e.seconds(), e.phase) for e in own if e.phase]
                tiers.append((f"phase{len(tiers)}", f'PARENT_REF="{name}"', phases))
        files[clip] = eaf(folder / f"{clip}.eaf", tiers)
    return files


def elan_export(folder, study):
    rows = []
    for e in study.events:
        start, end = e.seconds()
        times = [form(t) for t in (start, end, round(end - start, 3)) for form in (clock, lambda t: round(t * 1000))]
        rows.append((e.behaviour, e.person, *times, e.phase, f"{e.clip}.eaf", f"C:\\coding\\{e.clip}.eaf"))
    return table(folder / "all.txt", rows)


def elan_export_in_columns(folder, study):
    tiers = [(b, person) for b in study.behaviours for person in study.people]
    rows = [
        (*e.seconds(), *((e.phase or "x") * (t == (e.behaviour, e.person)) for t in tiers), f"/c/{e.clip}.eaf")
        for e in study.events
    ]
    header = ("Temps de départ - ss.msec", "Temps de fin - ss.msec", *map("@".join, tiers), "Chemin")
    return table(folder / "all.txt", [header, *rows])


def _in_playlist(study):
    """Each event's times in one observation of all the clips, one after another."""
    return [(e, *e.seconds(study.offset + SECONDS * study.clips.index(e.clip))) for e in study.events]


def _edges(study):
    edges = [(t, status, e) for e, *times in _in_playlist(study) for t, status in zip(times, ("START", "STOP"))]
    return sorted(edges, key=lambda edge: edge[:2])


def boris_project(folder, study):
    videos = [f"/v/{clip}.mp4" for clip in study.clips]
    observation = {
        "file": {"1": videos, "2": []},
        "time offset": study.offset,
        "media_info": {"length": dict.fromkeys(videos, SECONDS)},
        "events": [[t, e.person, e.behaviour, f"{e.phase or None}|None", ""] for t, _, e in _edges(study)],
    }
    project = {
        "behaviors_conf": {str(i): {"code": b, "type": "State event"} for i, b in enumerate(study.behaviours)},
        "subjects_conf": {str(i): {"name": person} for i, person in enumerate(study.people)},
        "observations": {"day 1": observation},
    }
    (folder / "all.boris.gz").write_bytes(gzip.compress(json.dumps(project).encode()))
    return folder / "all.boris.gz"


def _boris_export(folder, study, columns, rows):
    header = ("Observation id", "Source", "Time offset (s)", "Media duration (s)", "Subject", "Behavior", "Modifier #1")
    source = "player #1:" + ";".join(f"D:\\v\\{clip}.mp4" for clip in study.clips)
    start = ("day 1", source, study.offset, ";".join([f"{SECONDS:.3f}"] * len(study.clips)))
    rows = [(*start, e.person, e.behaviour, e.phase, *more) for e, *more in rows]
    return table(folder / "all.tsv", [(*header, "Behavior type", *columns), *rows])


def boris_aggregated(folder, study):
    return _boris_export(folder, study, ("Start (s)", "Stop (s)"), [(e, "STATE", *t) for e, *t in _in_playlist(study)])


def boris_tabular(folder, study):
    return _boris_export(folder, study, ("Time",), [(e, status, t) for t, status, e in _edges(study)])


def observer(folder, study):
    header = ("Time_Relative_sf", "Duration_sf", "Observation", "Subject", "Behavior", "Modifier_1", "Event_Type")
    rows = [
        (str(t).replace(".", ","), 0, e.clip, e.person, e.behaviour, e.phase, f"State {status}")
        for e in study.events
        for t, status in zip(e.seconds(), ("start", "stop"))
    ]
    return table(folder / "all.txt", [header, *rows], ";", "utf-16")


def datavyu_project(folder, study):
    files = {}
    for clip in study.clips:
        text = "#4\n"
        for person in study.people:
            text += f"{person} (MATRIX,true,)-behaviour|NOMINAL,phase|NOMINAL,comment|NOMINAL\n"
            for e in (e for e in study.of(clip) if e.person == person):
                start, end = (clock(t, ":") for t in e.seconds(study.offset))
                text += f"{start},{end},({e.behaviour},{e.phase},so\\, so)\n"
        files[clip] = folder / f"{clip}.opf"
        with zipfile.ZipFile(files[clip], "w") as archive:
            archive.writestr("db", text)
            archive.writestr("project", f"!project\nviewerSettings:\n- !vs\n  feed: /v/{clip}.mp4\n  settingsId: '1'\n")
            archive.writestr("1", f"#\noffset={round(study.offset * 1000)}\nvolume=1.0\n")
    return files


def datavyu_export(folder, study):
    header = [f"face.{code}" for code in ("ordinal", "onset", "offset", "participant", "code01", "phase")]
    return {
        clip: table(
            folder / f"{clip}.export.csv",
            [header, *((i, 40 * e.start, 40 * e.stop - 1, *e[1:3], e.phase) for i, e in enumerate(study.of(clip)))],
            ",",
        )
        for clip in study.clips
    }


WRITERS = (
    *(spreadsheet, spreadsheet_of_frames, frame_table, observer, datavyu_project, datavyu_export),
    *(elan_two_cameras, elan_dependent_tiers, elan_export, elan_export_in_columns),
    *(boris_project, boris_aggregated, boris_tabular),
)
