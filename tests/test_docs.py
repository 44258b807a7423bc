import re
import sys
from pathlib import Path

from tickscope.model.problems import PROBLEMS
from tickscope.model.tables import COLUMNS

ROOT = Path(__file__).parent.parent


def test_the_readme_example_runs(work):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    process = work.call([sys.executable, work.write("example.py", example)])
    assert process.returncode == 0, process.stderr
    assert work.read("game.tick").counts == {"step": 100, "physics": 100}


def test_tables_and_problems_are_documented_as_they_are():
    page = (ROOT / "docs/traces.md").read_text()
    assert [name for name in (*PROBLEMS, *COLUMNS) if f"`{name}`" not in page] == []
    for name, columns in re.findall(r"^\| `(\w+)` \| (\w+(?:, \w+)+) \|$", page, re.MULTILINE):
        assert tuple(columns.split(", ")) == COLUMNS[name]
