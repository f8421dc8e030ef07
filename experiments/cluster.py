"""Cross-validation over several hosts. Start it once on each, with the same arguments but --rank.

python experiments/cluster.py MANIFEST --coordinator HOST:PORT --hosts N --rank I --out DIR
"""

import argparse

import jax

import jaxau


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("manifest")
    arguments.add_argument("--coordinator", required=True, help="address and port of rank 0")
    arguments.add_argument("--hosts", type=int, required=True)
    arguments.add_argument("--rank", type=int, required=True)
    arguments.add_argument("--task", default="phase", choices=jaxau.METHODS)
    arguments.add_argument("--method")
    arguments.add_argument("--folds", type=int)
    arguments.add_argument("--out", required=True)
    options = arguments.parse_args()
    # Without the two keywords, JAX listens on every interface and probes for a cloud cluster.
    jax.distributed.initialize(
        options.coordinator,
        options.hosts,
        options.rank,
        coordinator_bind_address=options.coordinator,
        cluster_detection_method="deactivate",
    )
    name = options.method or next(iter(jaxau.METHODS[options.task]))
    config, recipe = jaxau.method(options.task, name)
    data = jaxau.features.extract(jaxau.io.read_manifest(options.manifest), recipe)
    result = jaxau.cross_validate(jax.random.key(0), config, data, folds=options.folds, name=name)
    if options.rank == 0:
        jaxau.report.write_evaluation(result, options.out)
        print(result)


if __name__ == "__main__":
    main()
