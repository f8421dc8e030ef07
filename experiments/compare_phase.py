"""Every phase method and peer on the three development sets, with 95% intervals over subjects.

python experiments/compare_phase.py DATA [--ablation] [--sets NAME ...] [--only METHOD ...] [--au AU ...]
"""

import time

import datasets
import jax
import peers

import jaxau

Config = jaxau.kcorf.Config
STEPS = {
    "+ calibration": {"calibrate": True},
    "+ context": {"context": True},
    "+ transition bias, grammar": {"transition_bias": True, "grammar": True},
    "+ per-phase term": {"state_term": True},
    "+ marginal decoding": {"decoding": "marginal"},
}


def methods():
    """Ours, then the peers on exactly what our chain sees: for pictures, the calibrated LBP score with context."""
    found = {name: jaxau.method("phase", name)[0] for name in jaxau.METHODS["phase"] if name != "svm-hmm"}
    return {name: (config, jaxau.features.LBP()) for name, config in (found | peers.peers(Config())).items()}


def ablation():
    """From the paper to the default, one extension at a time."""
    config, recipe = jaxau.method("phase", paper=True)
    found = {"--paper": (config, recipe)}
    for name, changes in STEPS.items():
        config = config.replace(**changes)
        found[name] = (config, recipe)
    return found | {"+ refit, kernel norm, blurred whole face": (Config(), jaxau.features.LBP())}


def cell(rows, score, column="value"):
    row = rows[rows.score == score].iloc[0]
    return f"{row[column]:.3f} ({row.low:.3f} to {row.high:.3f})"


def main():
    arguments = datasets.parser(__doc__)
    arguments.add_argument("--ablation", action="store_true")
    arguments.add_argument("--sets", nargs="+", default=datasets.PHASE_SETS)
    arguments.add_argument("--only", nargs="+")
    arguments.add_argument("--au", nargs="+")
    options = arguments.parse_args()
    for name in options.sets:
        print(
            f"\n{name}\n\n| Method | Macro F1 | Event F1 | First row's F1 less this | Seconds |\n|---|---|---|---|---|"
        )
        first = None
        for method, (config, recipe) in (ablation() if options.ablation else methods()).items():
            if options.only and method not in options.only:
                continue
            data, start = datasets.load(options.data, name, recipe), time.perf_counter()
            result = jaxau.cross_validate(jax.random.key(0), config, data, options.au, name=method)
            seconds, means = time.perf_counter() - start, result.intervals.query("au == 'mean'")
            lead = "" if first is None else cell(jaxau.Result.joined([first, result]).differences, "f1", "difference")
            first = first or result
            print(
                f"| {method} | {cell(means, 'f1')} | {cell(means, 'event_f1')} | {lead} | {seconds:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
