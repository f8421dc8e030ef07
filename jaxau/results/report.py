"""One HTML page for checking a folder of results by eye. It has no script and fetches nothing."""

import html
import urllib.parse
from collections.abc import Mapping, Sequence

from jaxau.data import subject_key
from jaxau.results.run_records import Record, Row

MOST_EVENTS = 200
"""Events listed for one recording, the least sure first."""

_MOST_ROWS = 20_000  # of events without pictures, in the whole page
_WIDTH = 1000
_UNSURE = 0.75
_STYLE = """
body{font:15px/1.45 system-ui,sans-serif;margin:2em auto;max-width:62em;padding:0 1em;color:#222;background:#fff}
details{border-top:1px solid #ccc;padding:.5em 0}summary{cursor:pointer;overflow-wrap:anywhere}
summary b{margin-right:.8em}.why{color:#9a3b00}.faces{background:#fff1d6;padding:.6em 1em;border-radius:4px}
table{border-collapse:collapse;margin:.6em 0}
td,th{padding:.15em .8em .15em 0;text-align:left;font-variant-numeric:tabular-nums}
.bars{width:100%}.bars td:last-child{width:85%}svg{display:block;width:100%;height:14px;background:#eee}
path{stroke:#0072b2;stroke-width:2}img{display:block;max-width:100%}figure{margin:.6em 0}
pre{white-space:pre-wrap;font:inherit}
"""


def _text(value: object) -> str:
    return html.escape(f"{value:.2f}" if isinstance(value, float) else "" if value is None else str(value))


def _link(name: str, words: str) -> str:
    return f'<a href="./{urllib.parse.quote(name, errors="replace")}">{words}</a>'


def _image(jpeg: str, words: str) -> str:
    return f'<img alt="{_text(words)}" src="data:image/jpeg;base64,{_text(jpeg)}">'


def least_sure(events: Sequence[Row]) -> list[int]:
    """The numbers of the events to list."""
    return sorted(range(len(events)), key=lambda number: events[number].get("confidence") or 0)[:MOST_EVENTS]


def concerns(person: Row, notes: Sequence[str]) -> list[tuple[float, str]]:
    """Reasons to look at a recording, each with a weight: about the share of its results that may be wrong."""
    events, found = person["events"], [(1.0, note) for note in notes]
    if person["face_share"] < 0.95:
        found.append((1 - person["face_share"], f"no face in {1 - person['face_share']:.0%} of frames"))
    if unsure := sum((event.get("confidence") or 1) < _UNSURE for event in events):
        found.append((0.5 * unsure / len(events), f"{unsure} unsure"))
    if cut_off := sum(bool(event.get("cut_off")) for event in events):
        found.append((0.25 * cut_off / len(events), f"{cut_off} cut off"))
    if person["summary"] and not events:
        found.append((0.3, "no event at all"))
    return found


def _bars(person: Row) -> str:
    """Each behaviour's events along the recording."""
    if not person["span"]:
        return ""
    (first, last), strokes = person["span"], {row["au"]: set[tuple[int, int]]() for row in person["summary"]}
    for event in person["events"]:
        start, end = (round(_WIDTH * (event[edge] - first) / (last - first)) for edge in ("start", "end"))
        strokes.setdefault(event["au"], set()).add((start, max(end - start, 1)))
    rows = [
        f'<tr><td>{_text(au)}<td><svg viewBox="0 0 {_WIDTH} 2" preserveAspectRatio="none">'
        f'<path d="{"".join(f"M{start} 1h{length}" for start, length in sorted(own))}"/></svg>'
        for au, own in strokes.items()
        if own
    ]
    return f'<table class="bars"><tr><td><td>{first:.1f} to {last:.1f} s{"".join(rows)}</table>' if rows else ""


def _events(events: Sequence[Row], strips: Mapping[str, str], most: int) -> str:
    columns = [c for c in ("au", "side", "start", "end", "peak", "confidence") if events and c in events[0]]
    rows = [
        "<tr>"
        + "".join(f"<td>{_text(events[number].get(column))}" for column in columns)
        + f"<td>{'cut off' if events[number].get('cut_off') else ''}"
        + (f"<td>{_image(strips[str(number)], 'onset, apex and offset')}" if str(number) in strips else "")
        for number in least_sure(events)[: None if strips else most]
    ]
    header = "".join(f"<th>{column}" for column in columns) + "<th><th>onset, apex, offset" * bool(strips)
    more = f"<p>These are the {len(rows)} least sure. All are in events.csv." * (len(rows) < len(events))
    return f"<table><tr>{header}{''.join(rows)}</table>{more}" if rows else ""


def _rest(person: Row, others: Sequence[Row], pictures: Mapping[str, Row]) -> str:
    """The rest face, which may lie in one of the subject's `others` recordings."""
    named = next((one for one in (person, *others) if "neutral" in one["manifest"]), None)
    holder = next((one for one in (person, *others) if one["rest"]["time"] is not None), named or person)
    how = f"named: {named['manifest']['neutral']}" if named else "estimated"
    when = "" if holder["rest"]["time"] is None else f" It is seen at {holder['rest']['time']:.2f} s"
    where = when and ("." if holder is person else f" of {holder['name']}.")
    jpeg = pictures.get(holder["name"], {}).get("rest")
    caption = _text(f"The rest face was {how}.{when}{where}")
    return f"<figure>{_image(jpeg, 'the rest face') if jpeg else ''}<figcaption>{caption}</figcaption></figure>"


def _section(person: Row, record: Record, rest: str, pictures: Row, most: int, is_open: bool) -> str:
    name, why = person["name"], "; ".join(words for _, words in concerns(person, record.notes))
    files = {f"{name}.png": "timeline", f"{name}.review.mp4": "review video", f"{record.name}.faces.png": "who is who"}
    links = [_link(person["manifest"]["labels"], "file to correct")]
    links += [_link(file, words) for file, words in files.items() if file in record.files]
    events = _events(person["events"], pictures.get("events", {}), most)
    return (
        f"<details{' open' * is_open}><summary><b>{_text(name)}</b> face in {person['face_share']:.0%} of frames, "
        f'{len(person["events"])} events <span class="why">{_text(why)}</span></summary><p>{", ".join(links)}'
        f"{rest}{_bars(person)}{events}</details>"
    )


def page(people: Sequence[tuple[Row, Record]], pictures: Mapping[str, Row], methods: str) -> bytes:
    """The report on these people's results. `pictures` has the thumbnails of those who have any, by name."""

    def need(entry: tuple[Row, Record]) -> float:
        return sum(weight for weight, _ in concerns(entry[0], entry[1].notes)) + (entry[0]["doubt"] or 0)

    most = max(_MOST_ROWS // max(len(people), 1), 3)
    subjects: dict[str, list[Row]] = {}
    for person, _ in people:
        subjects.setdefault(subject_key(person["manifest"]["subject"]), []).append(person)
    rests = {person["name"]: _rest(person, own, pictures) for own in subjects.values() for person in own}
    sections = [
        _section(person, record, rests[person["name"]], pictures.get(person["name"], {}), most, not place)
        for place, (person, record) in enumerate(sorted(people, key=need, reverse=True))
    ]
    if pictures:
        notice = '<p class="faces">This page holds pictures of faces. Share it only as you would the recordings.'
    elif all(person["from_table"] for person, _ in people):
        notice = ""
    else:
        notice = "<p>To see each event's face, run again with <code>--thumbnails</code>."
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; img-src data:; '
        "style-src 'unsafe-inline'\">"
        f'<link rel="icon" href="data:,"><title>jaxau report</title><style>{_STYLE}</style><h1>jaxau report</h1>'
        f"{notice}<p>These are the predictions, before any correction. The recordings that most need a look come first."
        f"\n{chr(10).join(sections)}\n<h2>Methods</h2><pre>{_text(methods)}</pre></html>\n"
    ).encode(errors="replace")
