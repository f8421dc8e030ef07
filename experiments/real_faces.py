"""The built-in model on real faces, none of which it was trained on.

python experiments/real_faces.py DATA [spans] [smiles] [stills] [copies] [company]
"""

import collections
import tempfile
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from PIL import Image, ImageFilter, ImageOps
from sklearn.metrics import roc_auc_score

import jaxau
from jaxau.io import Source, read_pictures, write_video


def analysed(path):
    return next(jaxau.analyse([Source(path)]))


def holds(frames, span):
    """Whether a span of `checks.csv` holds, by the rules that come with it."""
    rows = frames[span.first : span.last + 1]
    active = rows.get(f"{span.au}_phase", pd.Series([""])).isin(jaxau.PHASES[1:]).mean()
    if span.acting in ("yes", "no"):
        return active >= 0.6 if span.acting == "yes" else active <= 0.1
    lead = (rows[f"{span.au}_left"] - rows[f"{span.au}_right"]).mean()
    return active >= 0.6 and (lead if span.acting == "left" else -lead) >= 0.5


def spans(data):
    """Model-labelled spans in which an AU plainly acts, or plainly does not."""
    checks = pd.read_csv(data / "real_clips" / "checks.csv")
    frames = {clip: analysed(data / "real_clips" / f"{clip}.mp4").frames for clip in checks["clip"].unique()}
    checks["holds"] = [holds(frames[span.clip], span) for span in checks.itertuples()]
    checks["kind"] = np.where(checks.acting == "no", "quiet", "acting")
    for by in (["au", "kind"], ["kind"]):
        print(checks.groupby(by).holds.agg(["sum", "size"]).to_string())
    print(checks[~checks.holds].to_string(index=False))


def smiles(data):
    """Web photographs that people labelled as smiling or not. A missed face counts as no smile."""
    table = jaxau.analyse_photos([Source(data / "genki" / "photos")])
    table = table.merge(pd.read_csv(data / "genki" / "labels.csv"), on="photo", suffixes=("", "_true"))
    intensity = table.AU12_intensity.fillna(0)
    right = ((intensity >= 1) == table.smile).mean()
    print(f"AU12: AUC {roc_auc_score(table.smile, intensity):.4f}, {right:.1%} right at 1, of {len(table)} photographs")
    print(
        table[["yaw", "pitch", "roll"]]
        .corrwith(table.filter(like="_true").rename(columns=lambda c: c[:-5]))
        .round(2)
        .to_string()
    )
    present = table[table.smile == 0].filter(like="_intensity") >= 1
    print("Present with no smile:", ", ".join(f"{name[:-10]} {share:.0%}" for name, share in present.mean().items()))


def _moved(image, across=0.0, zoom=1.0, degrees=0.0):
    half, turn = image.width / 2, np.exp(1j * np.radians(degrees)) / zoom
    corner = half * (1 + 1j) - turn * (half * (1 + 1j) + across)
    matrix = (turn.real, -turn.imag, corner.real, turn.imag, turn.real, corner.imag)
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC, fillcolor=(225,) * 3)


def stills(data):
    """Photographs that are moved or relit, and so hold no movement of the face."""
    ramp = np.linspace(-1, 1, 400)[None, :, None]
    changes = {
        "panned": lambda image, share: _moved(image, across=60 * share),
        "zoomed": lambda image, share: _moved(image, zoom=1 + 0.35 * share),
        "rolled": lambda image, share: _moved(image, degrees=25 * share),
        "blurred": lambda image, share: image.filter(ImageFilter.GaussianBlur(2.5 * float(share))),
        "dimmed": lambda image, share: np.asarray(image) * (1 - 0.6 * share),
        "lit from one side": lambda image, share: np.asarray(image) * (1 + 0.8 * share * ramp).clip(0.3, 1.3),
    }
    photos, swell = (
        sorted((data / "london_photos" / "neutral").glob("*.jpg"))[::6],
        np.interp(range(64), [20, 28, 44, 52], [0, 1, 1, 0]),
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name, change in changes.items():
            found, clips = collections.Counter(), 0
            for photo in photos:
                image = Image.open(photo).resize((400, 400))
                frames = {share: np.uint8(np.clip(change(image, share), 0, 255)) for share in set(swell)}
                write_video(path := Path(scratch, "still.mp4"), ((i / 25, frames[s]) for i, s in enumerate(swell)))
                events = analysed(path).events
                found, clips = found + collections.Counter(events.au), clips + (not events.empty)
            print(f"{name}: events in {clips} of {len(photos)} clips", dict(found))


def copies(data):
    """The share of phase labels that a copy of each real clip keeps."""
    changes = {
        "re-encoded": Image.Image.copy,
        "mirrored": ImageOps.mirror,
        "at half size": lambda image: image.reduce(2),
    }
    same = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for clip in sorted((data / "real_clips").glob("*.mp4")):
            original = analysed(clip).frames.filter(like="_phase").astype(str)
            for name, change in changes.items():
                frames = ((p.time, np.asarray(change(Image.fromarray(p.pixels("rgb24"))))) for p in read_pictures(clip))
                write_video(path := Path(scratch, "copy.mp4"), frames, quality=23)
                same[name].append(analysed(path).frames[list(original)].astype(str) == original)
    for name, each in same.items():
        kept, worst = pd.concat(each).to_numpy().mean(), min(clip.to_numpy().mean() for clip in each)
        print(f"{name}: {kept:.1%} of labels kept, at worst {worst:.1%}")


def company(data):
    """Two clips side by side, and three cut together, against the same clips alone."""
    clips = {
        name: [np.asarray(Image.fromarray(p.pixels("rgb24")).resize((480, 480))) for p in read_pictures(path)][:350]
        for name in ("d3", "d9", "d14")
        if (path := data / "real_clips" / f"{name}.mp4")
    }
    with tempfile.TemporaryDirectory() as scratch:

        def of(name, frames, face=None):
            write_video(path := Path(scratch, f"{name}.mp4"), ((i / 30, frame) for i, frame in enumerate(frames)))
            return list(jaxau.analyse([Source(path, face=face)]))

        alone = [of(name, frames)[0] for name, frames in clips.items()]
        for one, paired in zip(alone, of("pair", map(np.hstack, zip(clips["d3"], clips["d9"])), "all")):
            own, other = (a.frames.filter(like="_phase").astype(str).to_numpy() for a in (one, paired))
            print(f"{one.recording.name} beside another: {(own == other).mean():.1%} of labels kept")
        (joined,) = of("joined", [frame for frames in clips.values() for frame in frames])
    apart, events = pd.concat([a.frames for a in alone], ignore_index=True), joined.events
    new = [
        e for e in events.itertuples() if not apart[f"{e.au}_intensity"][round(30 * e.start) : round(30 * e.end)].any()
    ]
    print(
        f"Cuts at {joined.cuts}; {len(new)} of {len(events)} events are new:",
        [(e.au, e.start, round(e.peak, 1)) for e in new],
    )


def main():
    parts = {part.__name__: part for part in (spans, smiles, stills, copies, company)}
    arguments = datasets.parser(__doc__)
    arguments.add_argument("parts", nargs="*", help="by default all")
    options = arguments.parse_args()
    for name in options.parts or parts:
        parts[name](options.data)


if __name__ == "__main__":
    main()
