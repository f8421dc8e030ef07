"""Which files may import which."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "jaxau").rglob("*.py")
}


def imported(path):
    """The package's own modules that a file imports, inside functions too."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            names |= {full if (full := f"{node.module}.{a.name}") in FILES else node.module for a in node.names}
        elif isinstance(node, ast.Import):
            names |= {a.name for a in node.names}
    return names & set(FILES)


def test_no_files_import_each_other_in_a_circle():
    graph = {name: imported(path) for name, path in FILES.items()}
    graph["jaxau"] = set()  # it names everything for type checkers, and imports nothing
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_algorithms_know_nothing_of_studies():
    """Only `dispatch`, which the models' public `fit` and `predict` pass through, leads up from them."""
    arrays = {name for name in FILES if name.split(".")[1:2] in (["core"], ["kcorf"], ["baselines"])}
    arrays |= {f"jaxau.{name}" for name in ("batch", "cache_folder", "errors", "hpls", "parallel", "regression")}
    for name in arrays - {"jaxau.baselines.svm_hmm"}:
        assert imported(FILES[name]) <= arrays | {"jaxau.dispatch"}, name
        assert "pandas" not in FILES[name].read_text()
