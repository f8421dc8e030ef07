"""Time every command and kernel, cold and warm, beside its peer or its floor, checking that the results agree.

python experiments/benchmark.py [NAME ...] [--data FOLDER]

The commands run on real data, and need --data. The kernels' inputs are synthetic.
"""

import argparse
import inspect
import os
import platform
from pathlib import Path

import jax
from bench import commands, fields, filters, functions, regression, video

BENCHMARKS = {
    function.__name__: function
    for function in (
        *(video.tracking, commands.start_up, commands.tables, commands.training, video.video_720p),
        *(filters.lbp, filters.gabor, fields.intersections, fields.chi_loss, fields.crf_iteration, fields.chain_scans),
        *(fields.sweep, fields.scaling, regression.pls, regression.nested_hpls, regression.paper_experiment),
        *(regression.large_training, functions.functions, functions.hosts),
    )
}


def main():
    arguments = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(BENCHMARKS)}")
    arguments.add_argument("names", nargs="*", default=list(BENCHMARKS))
    arguments.add_argument("--data", type=lambda path: Path(path).resolve())
    options = arguments.parse_args()
    os.environ["JAXAU_CACHE_GB"] = "0"  # so that a first call in this process finds nothing kept
    print(f"{platform.machine()}, {os.cpu_count()} cores, {jax.devices()[0].device_kind}, jax {jax.__version__}\n")
    print("| Work | Cold / warm | Against | Its time | Times as fast | Notes |\n|---|---|---|---|---|---|")
    for name in options.names:
        jax.clear_caches()
        needed = [options.data] * len(inspect.signature(BENCHMARKS[name]).parameters)
        for row in BENCHMARKS[name](*needed) if all(needed) else ():
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
