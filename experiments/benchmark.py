"""Time jaxau beside its peers, checking that the results agree.

python experiments/benchmark.py [NAME ...] [--data FOLDER]

Inputs are synthetic. Only `tracking` needs --data, for a real face.
"""

import argparse
import os
import platform
from pathlib import Path

import jax
from bench import fields, filters, regression, video

BENCHMARKS = {
    function.__name__: function
    for function in (
        *(filters.lbp, filters.gabor, fields.intersections, fields.chi_loss, fields.crf_iteration, fields.chain_scans),
        *(fields.sweep, fields.scaling, regression.pls, regression.nested_hpls, regression.paper_experiment),
        *(regression.large_training, video.video_720p, video.long_video, video.tracking),
    )
}


def main():
    arguments = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(BENCHMARKS)}")
    arguments.add_argument("names", nargs="*", default=list(BENCHMARKS))
    arguments.add_argument("--data", type=Path)
    options = arguments.parse_args()
    print(f"{platform.machine()}, {os.cpu_count()} cores, {jax.devices()[0].device_kind}, jax {jax.__version__}\n")
    print("| Work | Cold | Warm | Against | Its time | Ratio | Agreement |\n|---|---|---|---|---|---|---|")
    for name in options.names:
        jax.clear_caches()
        for row in BENCHMARKS[name](*[options.data] * (name == "tracking")):
            print("| " + " | ".join(row) + " |", flush=True)


if __name__ == "__main__":
    main()
