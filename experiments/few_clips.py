"""Do a few coded clips improve on the built-in model, and how soon do more stop helping?

python experiments/few_clips.py DATA [--draws 10] [--manifest manifest.csv]

The faces are photographs with synthetic motion. Clips are drawn from the first 40 people, and the last 20 test.
The models then meet real video, with expressions and head turns that no clip had.
"""

import datasets
import jax
import numpy as np
import pandas as pd
import real_faces

import jaxau

POOL = 40


def coded_only(data, subjects):
    return jaxau.Dataset([r if r.subject in subjects else r.replace(labels={}) for r in data], data.recipe)


def main():
    arguments = datasets.parser(__doc__)
    arguments.add_argument("--draws", type=int, default=10)
    arguments.add_argument("--manifest", default="manifest_raw.csv")
    options = arguments.parse_args()
    study = jaxau.io.read_manifest(options.data / "animated_faces" / options.manifest)
    config, recipe = jaxau.method("phase")
    data, rng = jaxau.features.extract(study, recipe, progress=True), np.random.default_rng(0)
    test, built_in = data.select(data.subjects[POOL:]), jaxau.score_model(study[POOL:]).scores.set_index("au").f1
    rows, pool = {"built-in": built_in}, data.select(data.subjects[:POOL])
    for clips, draws in ((3, options.draws), (10, options.draws // 3), (POOL, 1)):
        chosen = [rng.choice(pool.subjects, clips, replace=False) for _ in range(draws)]
        results = (jaxau.cross_dataset(jax.random.key(0), config, pool.select(own), test) for own in chosen)
        scores = pd.DataFrame([result.scores.set_index("au").f1 for result in results])
        rows |= {f"{clips} clips, mean of {draws}": scores.mean(), f"{clips} clips, worst": scores.min()}
        if clips < POOL:
            results = (jaxau.cross_dataset(jax.random.key(0), config, coded_only(pool, own), test) for own in chosen)
            scores = pd.DataFrame([result.scores.set_index("au").f1 for result in results])
            rows |= {
                f"{clips} clips and the rest uncoded, mean": scores.mean(),
                f"{clips} and uncoded, worst": scores.min(),
            }
    print(pd.DataFrame(rows).T.round(3))
    spans = pd.read_csv(options.data / "real_clips" / "checks.csv").query("au in @built_in.index")
    studies = {"0 clips": None} | {f"{clips} clips": data.select(data.subjects[:clips]) for clips in (3, 10, len(data))}
    studies |= {f"{clips} clips and the rest uncoded": coded_only(pool, data.subjects[:clips]) for clips in (3, 10)}
    for name, own in studies.items():
        models = jaxau.train(jax.random.key(0), config, own) if own else []
        sources = [jaxau.io.Source(options.data / "real_clips" / f"{clip}.mp4") for clip in spans["clip"].unique()]
        frames = {found.source.name: found.frames for found in jaxau.analyse(sources, models)}
        plain = spans[spans.acting.isin(["yes", "no"])]
        right = pd.Series([real_faces.holds(frames[span.clip], span) for span in plain.itertuples()], plain.index)
        print(f"Real spans after {name}:", right.groupby(plain.acting).agg(["sum", "size"]).to_dict("index"))


if __name__ == "__main__":
    main()
