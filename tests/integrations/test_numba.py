import os
import random
import textwrap

import pytest
from support import Workspace, need, need_module

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True, scope="module")
def _numba():
    need_module("numba")


def outline(recorded, name):
    """The zones inside the one of this name, indented by their depth."""
    whole, zones = recorded.zone(name), recorded.zones()
    lines = []
    for zone in (
        each for each in zones[zones.index(whole) + 1 :] if each["track_id"] == whole["track_id"]
    ):
        if zone["depth"] <= whole["depth"]:
            break
        lines.append("  " * (zone["depth"] - whole["depth"] - 1) + zone["name"])
    return lines


def test_the_example(work):
    recorded = work.example("numba_zones.py", "--numba", "--disable", "imports")
    compiling = {"compile longest_chain": 1, "compile steps_to_one": 1}
    assert recorded.counts == compiling | {"longest_chain": 1, "batch": 4, "steps_to_one": 10_000}
    assert recorded.parent(recorded.zones("steps_to_one")[0]) == "batch"
    assert [zone["value"] for zone in recorded.zones("batch")] == [0, 1, 2, 3]
    assert recorded.rows("plots")[-1]["value"] == 261
    inner = recorded.zone("compile steps_to_one")
    assert recorded.parent(inner) == "compile longest_chain"
    assert recorded.attributes(inner) == {"signature": "(int64,)"}


def random_function(generator, name):
    """Zones among loops, `try` and every way out of them. Its result tells the path taken."""
    counter = iter(range(1000))

    def block(depth, in_loop):
        lines = []
        for _ in range(generator.randint(1, 2)):
            number = next(counter)
            kinds = ["with", "with", "as", "for", "try"] if depth else []
            kinds += ["return", "fail", *(["break", "continue"] if in_loop else [])][
                : 4 * (depth < 3)
            ]
            kind = generator.choice(kinds)
            lines.append(f"total = (total * 7 + {number}) % 1009")
            if kind in ("with", "as", "for", "try"):
                head = {
                    "with": f"with ts.zone('z{number}'):",
                    "as": f"with ts.zone('z{number}', level='error') as z, zone('y{number}'):",
                    "for": f"for i{number} in range(2):",
                    "try": "try:",
                }[kind]
                lines += [
                    head,
                    *(f"    {each}" for each in block(depth - 1, in_loop or kind == "for")),
                ]
                if kind == "try":
                    lines += ["except Exception:", f"    with ts.zone('e{number}'): total += 1"]
            else:
                leave = {"return": "return total", "fail": "fail(total)"}.get(kind, kind)
                lines.append(f"if total % 3 == 0: {leave}")
        return lines

    return f"def {name}(total):\n" + "".join(
        f"    {each}\n" for each in [*block(3, False), "return total"]
    )


def test_any_control_flow_has_the_zones_that_python_gives_it(work):
    count = 4  # other seeds can meet Numba's own faults, such as with `break` in a `try`
    functions = [random_function(random.Random(1 + seed), f"f{seed}") for seed in range(count)]
    source = "".join(functions) + textwrap.dedent(f"""
    from numba import njit
    from tickscope import zone
    @njit("void(int64)")
    def fail(total):
        if total >= 0: raise ValueError
    def outcome(function, start):
        try:
            return function(start)
        except ValueError:
            return None
    for seed in range({count}):
        function = globals()[f"f{{seed}}"]
        compiled = njit("int64(int64)")(function)
        with ts.zone(f"python {{seed}}"):
            wanted = [outcome(function, start) for start in range(12)]
        with ts.zone(f"numba {{seed}}"):
            assert [outcome(compiled, start) for start in range(12)] == wanted, seed
    """)
    recorded = work.run(source, "--disable", "imports,gc", env={"NUMBA_OPT": "0"})
    outlines = [outline(recorded, f"python {seed}") for seed in range(count)]
    assert sum(map(len, outlines)) > 12 * count
    for seed, wanted in enumerate(outlines):
        assert outline(recorded, f"numba {seed}") == wanted, functions[seed]


PROGRAM = """
import numba
from numba import njit, prange
from numba.core.errors import TypingError

@njit
@ts.zone("below", color=0x112233)
def below(n):
    return 0 if n == 0 else below(n - 1) + 1

@ts.zone("above")
@njit
def above(n):
    return below(n)

@njit
@ts.zone
def turns():
    for number in range(2):
        yield number

@njit(nogil=True)
def everything(text):
    with ts.zone(text, active=True) as zone, ts.zone("inactive", active=False):
        zone.text(text), zone.label("label"), zone.value(2.5)
        ts.frame(), ts.frame(), ts.plot(text, 3), ts.message(text, level="error")
        ts.alloc(64, 8, pool="arena"), ts.free(64, "arena")
        with ts.zone("faint", level="debug"):
            return above(1)

@njit(parallel=True)
def parallel():
    total = 0
    for number in prange(8):
        with ts.zone("item"):
            total += number
    return total

@numba.jit(forceobj=True)
@ts.zone
def objects():
    with ts.zone("object block") as zone:
        zone.label("label")
        return [{}]

def run():
    return everything("é😀"), list(turns()), objects(), parallel()

print(run())
for bad in (lambda level: ts.message("", level=level), lambda name: ts.plot(name, name)):
    try:
        njit(bad)("info")
    except TypingError as error:
        print("constant color and level" in str(error), "value of plot() cannot be" in str(error))
with ts.record("out.tick", filter="app=info"), ts.zone("all"):
    print(run())
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    work = Workspace(tmp_path_factory.mktemp("numba"))
    process = work.python(PROGRAM, env={"NUMBA_OPT": "0", "NUMBA_NUM_THREADS": "2"})
    return process.stdout.splitlines(), work.read()


def test_marked_code_runs_with_and_without_a_recording(program):
    lines, recorded = program
    assert lines[0] == lines[-1] == "(1, [0, 1], [{}], 28)"
    assert [name for name in outline(recorded, "all") if name != "item"] == [
        *("é😀", "  above", "    below", "      below"),
        *["turns"] * 3,
        *("objects", "  object block"),
    ]
    assert recorded.counts["item"] == 8
    assert recorded.problems == {}


def test_every_kind_of_markup(program):
    recorded = program[1]
    zone = recorded.zone("é😀")
    assert (zone["text"], zone["label"], zone["value"]) == ("é😀", "label", 2.5)
    assert (zone["function"], os.path.basename(zone["file"])) == ("everything", "app.py")
    assert recorded.zones("below")[0]["color"] == 0x112233
    assert len(recorded.rows("frames")) == 1
    assert [(row["name"], row["value"]) for row in recorded.rows("plots")] == [("é😀", 3)]
    (message,) = recorded.rows("messages")
    assert (message["level"], message["text"], message["line"]) == (
        "error",
        "é😀",
        zone["line"] + 2,
    )
    (allocation,) = recorded.rows("allocations")
    assert (allocation["pool"], allocation["size"], bool(allocation["free_ns"])) == (
        "arena",
        8,
        True,
    )


def test_markup_that_cannot_be_compiled_says_why(program):
    assert program[0][1:3] == ["True False", "False True"]


CACHED = """
import math, time
from numba import njit

@njit(cache=True)
def spin(count):
    total = 0.0
    for number in range(count):
        total += math.sin(total + number)
    return total

@njit(cache=True)
def caller(count):
    return spin(count)

@njit(cache=True)
def marked():
    with ts.zone("block"):
        return 1

caller(1), marked()
hits = [len(each.stats.cache_hits) for each in (caller, marked)]
print(*hits, not hits[0] and "tickscope" in caller.inspect_llvm(caller.signatures[0]))
if "sampled" in sys.argv and not os.fork():
    while time.process_time() < 0.4:
        caller(20_000)
    os._exit(0)
if "sampled" in sys.argv:
    os.wait()
"""


def test_the_cache_keeps_code_with_and_without_probes_apart(work):
    def record(*flags, **keywords):
        command = ["run", "-fo", work.output, *flags, "app.py", *keywords.pop("arguments", ())]
        process = work.cli(*command, **keywords)
        assert process.returncode == 0, process.stderr
        return process.stdout.strip(), work.read()

    assert work.python(CACHED).stdout.strip() == "0 0 False"
    assert record("--numba")[0] == "0 0 True"
    said, recorded = record("--numba")
    lookups = {"cache lookup caller": 1, "cache lookup marked": 1}
    assert said == "1 1 False"
    assert recorded.counts == lookups | {"caller": 1, "spin": 1, "marked": 1, "block": 1}

    said, recorded = record(arguments=["sampled"], env={"TICKSCOPE_DISABLE": "gil,scheduler"})
    assert said == "1 1 False"
    assert recorded.counts == lookups | {"block": 1}
    kinds = {row["kind"] for row in recorded.rows("problems")}
    need("no_native_stacks" not in kinds, "the right to use perf events")
    stacks = [row["stack"] for row in recorded.rows("samples") if "caller" in row["stack"]]
    assert len(stacks) > 20
    assert {tuple(stack[stack.index("caller") - 1 :][:2]) for stack in stacks} == {
        ("<module>", "caller")
    }
