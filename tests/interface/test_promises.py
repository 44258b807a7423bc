"""Guards what docs/interface.md promises. `python tests/interface/test_promises.py` lists it anew."""

import ast
import re
from functools import cache
from pathlib import Path

import tickscope as ts
from tickscope.cli.parser import build
from tickscope.model.options import LEVELS, SOURCES
from tickscope.model.problems import PROBLEMS
from tickscope.model.tables import COLUMNS

ROOT = Path(__file__).parents[2]
SOURCE, PROMISED = ROOT / "src", Path(__file__).with_name("promised.txt")
TRACE = ROOT / "tests/store/released/version-1.tick"
RESULT = "tickscope.query.sql.result"  # which `Trace.sql` returns
ONLY_RETURNED = {"Encoder", "Fleet", "Pass", "Result", "Run", "Table", "Trace"}
INTERNAL = {"arrow_batches", "is_plan", "__new__", "__reduce__", "__repr__"}


@cache
def statements(module):
    stem = SOURCE / module.replace(".", "/")
    for path in (stem.with_suffix(".pyi"), stem.with_suffix(".py"), stem / "__init__.py"):
        if path.exists():
            return ast.parse(path.read_text()).body
    return []


def definitions(module, name):
    """Read from the source, so that C functions have signatures and no library is needed."""
    for node in statements(module):
        if getattr(node, "name", None) == name:
            yield module, node
        elif isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]:
            yield from definitions(node.module, name)


def signature(node):
    for each in ast.walk(node.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    if "property" in map(ast.unparse, node.decorator_list):
        return ""
    return "(" + re.sub(r"^self(, )?(/(, )?)?", "", ast.unparse(node.args)) + ")"


def members(module, node):
    found = {}
    for base in node.bases:
        for home, parent in definitions(module, ast.unparse(base)):
            found |= members(home, parent)
    for each in node.body:
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef):
            found[each.name] = signature(each)
            stored = (part for part in ast.walk(each) if isinstance(part, ast.Attribute))
            found |= {
                part.attr: ""
                for part in stored
                if isinstance(part.ctx, ast.Store) and ast.unparse(part.value) == "self"
            }
    return found


def described(module, name, prefix):
    found = list(definitions(module, name))
    assert found, f"{module} has no {name}"
    for home, node in found:
        if not isinstance(node, ast.ClassDef):
            yield prefix + name + signature(node)
            continue
        own = members(home, node)
        constructor = own.pop("__init__", "")
        yield prefix + name + constructor * (name not in ONLY_RETURNED)
        for member, arguments in own.items():
            if member not in INTERNAL and (member[0] != "_" or member.endswith("__")):
                yield f"{prefix}{name}.{member}{arguments}"


def python_names():
    libraries = (path.stem for path in (SOURCE / "tickscope/integrations").glob("[!_]*"))
    for tail in ("", ".types", *(f".integrations.{name}" for name in libraries)):
        for node in statements(module := f"tickscope{tail}"):
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                for name in ast.literal_eval(node.value):
                    yield from described(module, name, f"python {module}.")
    yield from described(RESULT, "Result", "python ")
    (keywords,) = (node for _, node in definitions("tickscope.model.options", "make_options"))
    yield from (f"keyword {each.arg}" for each in keywords.args.kwonlyargs)


def commands():
    for name, parser in build()[1].items():
        places = [each.metavar or each.dest for each in parser._actions if not each.option_strings]
        yield " ".join(["command", name, *places])
        for action in parser._actions:
            if action.option_strings and action.dest != "help":
                value = "|".join(action.choices or ()) or action.metavar or "VALUE"
                words = [*action.option_strings, *[value] * (action.nargs != 0)]
                yield " ".join(["flag", name, *words])


def c_names():
    header = Path(ts.get_include(), "tickscope.h").read_text()
    for name, arguments in re.findall(r"void (tickscope_\w+[a-z])\(([^)]*)\) {", header):
        if name != "tickscope_connect":  # which the recorder calls
            yield f"c {name}({' '.join(arguments.split())})"
    macros = re.findall(r"^#define (TICKSCOPE_\w+[A-Z]\(.*?\))", header, re.MULTILINE)
    yield from (f"c {each}" for each in macros)


def keys(value, path):
    if isinstance(value, list):
        for each in value:
            yield from keys(each, f"{path}[]")
    elif isinstance(value, dict):
        yield f"json {path}: {' '.join(sorted(value))}"
        for key, each in value.items():
            if key != "problems":
                yield from keys(each, f"{path}.{key}")


def reports():
    with ts.open(TRACE) as trace:
        for name in ("info", "stats", "sample_stats", "memory_stats", "wait_stats", "task_stats"):
            yield from keys(getattr(trace, name)(), name)
        yield from keys(trace.explain(), "explain")
    yield from keys(ts.compare(TRACE, TRACE, jobs=1), "compare")


def data():
    yield from (f"table {name}: {' '.join(sorted(each))}" for name, each in COLUMNS.items())
    yield from (f"problem {kind}" for kind in PROBLEMS)
    yield from (f"source {name}" for name in SOURCES)
    yield f"levels {' '.join(LEVELS)}"


def listing():
    return sorted({*python_names(), *commands(), *c_names(), *reports(), *data()})


def test_the_interface_is_the_promised_one():
    promised, present = set(PROMISED.read_text().splitlines()), set(listing())
    assert promised - present == set(), "a promise may grow, but nothing may go or change"
    assert present - promised == set(), "make it private, or document it and list it anew"


def test_nothing_else_passes_for_public():
    names = {name for name, value in vars(ts).items() if callable(value) and name[0] != "_"}
    assert names - {"load_ipython_extension"} == set(ts.__all__)


if __name__ == "__main__":
    PROMISED.write_text("".join(f"{line}\n" for line in listing()))
