"""The public functions that no command's row stands for, on a small and a large synthetic study."""

import functools
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from scipy import signal
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import HistGradientBoostingClassifier

import jaxau
from bench.timing import Timed, at_best_threads, faster, process, python, timed, within
from jaxau.parallel import gather_bytes

KEY = functools.partial(jax.random.key, 0)


def study(people, frames):
    """Twenty columns, which follow one AU to differing degrees."""
    rng, recordings = np.random.default_rng(0), []
    effect, columns = rng.normal(0, 0.3, 20), [f"AU{number + 1}" for number in range(20)]
    for person in range(people):
        phase, level = jaxau.synthetic.movements(rng, frames)
        x = rng.normal(size=20) + level[:, None] * effect + rng.normal(0, 0.3, (frames, 20))
        labels = {"AU1_phase": phase, "AU1_intensity": level}
        recordings.append(jaxau.Recording.of(x, labels, name=f"p{person}", fps=25, columns=columns))
    return jaxau.Dataset(recordings)


def _rows(data, folder):
    xs, size = [r.features for r in data], f"{sum(map(len, data)):,} frames"
    phases, levels = ([r.labels[f"AU1_{task}"] for r in data] for task in ("phase", "intensity"))
    x, batch = np.concatenate(xs), timed(lambda: jaxau.pack(xs, phases))
    yield within(f"`pack`, {size}", batch, "joining the arrays", timed(lambda: np.concatenate(xs)).warm)

    field = timed(lambda: jaxau.kcorf.fit(KEY(), jaxau.kcorf.Config(), batch.result, progress=False)[0], 1)
    trees = at_best_threads(lambda: HistGradientBoostingClassifier().fit(x, np.concatenate(phases)), 1)
    yield faster(f"`kcorf.fit`, {size}", field, "boosting, with no context", trees.warm, "")
    theirs = at_best_threads(lambda: trees.result.predict(x))
    ours = timed(lambda: jaxau.kcorf.decode(field.result, batch.result))
    yield faster(f"`kcorf.decode`, {size}", ours, "that boosting", theirs.warm, "")

    graded = jaxau.pack(xs, levels)
    tree = timed(lambda: jaxau.hpls.fit(KEY(), jaxau.hpls.Config(), graded)[0], 1)
    line = at_best_threads(lambda: PLSRegression(20).fit(x, np.concatenate(levels)))
    yield within(f"`hpls.fit`, {size}", tree, "one scikit-learn PLS fit", line.warm)
    ours, theirs = timed(lambda: jaxau.hpls.predict(tree.result, graded)), timed(lambda: line.result.predict(x))
    yield within(f"`hpls.predict`, {size}", ours, "that PLS", theirs.warm)

    ours = timed(lambda: [jaxau.builtin.from_traces([r]) for r in data], 1)
    theirs = timed(lambda: [signal.find_peaks(trace, prominence=1, width=1) for own in xs for trace in own.T], 1)
    yield within(f"`builtin.from_traces`, {size}", ours, "SciPy's `find_peaks`", theirs.warm)

    models = jaxau.train(KEY(), jaxau.kcorf.Config(), data)
    ours = timed(lambda: (jaxau.save(folder / "model", models), jaxau.load(folder / "model"))[0])
    arrays = jax.tree.leaves(models[0].weights)
    theirs = timed(lambda: (np.savez_compressed(folder / "a.npz", *arrays), dict(np.load(folder / "a.npz"))))
    yield within(f"`save` and `load`, {size}", ours, "NumPy on its arrays", theirs.warm)


def functions():
    with tempfile.TemporaryDirectory() as folder:
        for people, frames in ((4, 250), (20, 2500)):
            yield from _rows(study(people, frames), Path(folder))


def on_a_host(address, rank):
    """Print the seconds of a fit, of passing its model on as jaxau does, and of JAX gathering the bare arrays."""
    jax.distributed.initialize(
        address, 2, rank, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    from jax.experimental.multihost_utils import process_allgather

    from jaxau.study import store

    fit = timed(lambda: jaxau.kcorf.fit(KEY(), jaxau.kcorf.Config(), study(4, 1500), "AU1")[0], 1)
    ours = timed(lambda: list(map(store.from_bytes, gather_bytes(store.to_bytes(fit.result)))))
    print(fit.warm, *ours[:2], *timed(lambda: process_allgather(fit.result.weights))[:2])


def hosts():
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"

    def host(rank):
        return process(sys.executable, "-c", python("functions", f"on_a_host({address!r}, {rank})")).output

    with ThreadPoolExecutor(2) as pool:
        first, _ = pool.map(host, (0, 1))
    fit, *seconds = map(float, first.splitlines()[-1].split())
    work, note = "Passing a model between two local hosts", f"the fit takes {fit:.2g} s"
    yield faster(work, Timed(*seconds[:2]), "JAX gathering its arrays", Timed(*seconds[2:]), note)
