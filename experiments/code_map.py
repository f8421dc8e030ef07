"""Rewrite the list of files in docs/code.md from the first line of each file's docstring.

python experiments/code_map.py
"""

import ast
import itertools
from pathlib import Path

ROOT = Path(__file__).parents[1]
HEADING = "## Every file\n"


def main():
    files = sorted((ROOT / "jaxau").rglob("*.py"), key=lambda path: (path.parent, path.name))
    lines = [HEADING, "`python experiments/code_map.py` writes this list from the docstrings."]
    for folder, own in itertools.groupby(files, key=lambda path: path.parent):
        lines += ["", f"| `{folder.relative_to(ROOT).as_posix()}/` | Job |", "|---|---|"]
        lines += [f"| `{p.name}` | {ast.get_docstring(ast.parse(p.read_text())).splitlines()[0]} |" for p in own]
    page = ROOT / "docs" / "code.md"
    page.write_text(page.read_text().split(HEADING)[0] + "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
