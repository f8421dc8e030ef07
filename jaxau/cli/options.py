"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import jaxau

Manifest = Annotated[Path, Argument(help="A table of recording, subject, labels and optionally landmarks.")]
Task = Annotated[str, Option(help="phase or intensity.")]
Aus = Annotated[
    list[str] | None, Option("--au", help="An AU or a behaviour's name; repeat for more. Default: all coded.")
]
Mapped = Annotated[
    list[str] | None,
    Option("--map", help="What a tier or word of the labels means, as smile=AU12; or a table of word, behaviour."),
]
Ignored = Annotated[list[str] | None, Option("--ignore", help="A tier or behaviour to leave out; repeat for more.")]
Paper = Annotated[
    bool, Option("--paper", help="The paper's features, model, decoding and protocol, with no extension.")
]
Fps = Annotated[float | None, Option(help="Frames a second, for recordings with no times.")]
Seed = Annotated[int, Option(help="Seed of the random key.")]
Out = Annotated[Path, Option(help="The folder to write to.")]
METHODS_HELP = (  # written out, as listing `jaxau.METHODS` would load JAX for --help
    "For phase: lap-kcorf, kcorf, lap-corf, corf, crf, svm-hmm. For intensity: hpls, pls, rbf-pls, adasvr, lap-kcorf. "
    "The first is the default."
)


def read_study(manifest: Path, fps: float | None) -> "list[jaxau.io.Source]":
    return [source.replace(fps=source.fps or fps) for source in jaxau.io.read_manifest(manifest)]


def read_words(
    mapped: list[str] | None, ignored: list[str] | None, asked: list[str] | None = None
) -> dict[str, str | None]:
    """The lab's words. A tier that is `asked` for by name is a behaviour, whatever its values."""
    from jaxau import behaviours
    from jaxau.io.coding import words

    named = {name: name for name in map(behaviours.name, asked or ()) if behaviours.au_number(name) is None}
    return {**named, **words.read_words(mapped or (), ignored or ())}


def task_named(name: str) -> Any:
    return name.strip().lower()
