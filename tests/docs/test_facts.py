"""The manual names all that there is, and its links lead somewhere."""

import re
import tomllib

from manual import PAGES, ROOT

from tickscope.cli.parser import build
from tickscope.model.options import SOURCES
from tickscope.model.problems import PROBLEMS
from tickscope.model.tables import COLUMNS, DEFINITIONS, STORED


def missing_from(page, names):
    return [name for name in names if f"`{name}`" not in PAGES[f"docs/{page}.md"]]


def test_tables_and_problems_are_documented_as_they_are():
    assert missing_from("traces", [*PROBLEMS, *COLUMNS]) == []
    rows = re.findall(r"^\| `(\w+)` \| (\w+(?:, \w+)+) \|$", PAGES["docs/traces.md"], re.MULTILINE)
    for name, columns in rows:
        assert tuple(columns.split(", ")) == COLUMNS[name]


def test_the_format_is_documented_as_it_is():
    page = re.sub(r"\*\*| \((text|double)\)", "", PAGES["docs/format.md"])
    for name, stored in STORED.items():
        columns = ", ".join(each.partition(":")[0] for each in stored.columns.split())
        assert f"| `{stored.tag.decode()}` | {name} | {columns} |" in page
    for name, kind in DEFINITIONS.items():
        assert f"| `{name}` | {', '.join(kind._fields)} |" in page


def test_commands_switches_and_extras_are_listed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [f"tickscope[{name}]" for name in project["optional-dependencies"]]
    assert missing_from("commands", [*build()[1], *extras]) == []
    assert missing_from("switches", SOURCES) == []


def anchors(text):
    titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere_and_the_readme_has_every_page():
    broken = []
    for page, text in PAGES.items():
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
            name, _, anchor = link.partition("#")
            target = (ROOT / page).parent / name if name else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors(target.read_text())):
                broken.append((page, link))
    assert broken == []
    assert [page for page in PAGES if f"({page})" not in PAGES["README.md"]] == ["README.md"]
