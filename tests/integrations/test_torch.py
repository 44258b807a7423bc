from collections import Counter

import pytest
from support import Workspace, need_module

pytestmark = pytest.mark.once


def outline(recorded, name):
    """The zones inside the one of this name, indented by their depth."""
    whole = recorded.zone(name)
    return [
        "  " * (zone["depth"] - whole["depth"] - 1) + zone["name"]
        for zone in recorded.zones()
        if zone["track_id"] == whole["track_id"]
        and whole["start_ns"] < zone["start_ns"] < whole["start_ns"] + whole["dur_ns"]
    ]


def test_the_example(work):
    need_module("torch")
    recorded = work.example("torch_training.py", "--torch", "--disable", "imports")
    layers = ["Sequential", *(f"Sequential.{each}" for each in ("hidden", "activation", "output"))]
    forward = [*layers, "MSELoss"]
    once_a_step = [*forward, *(f"{each} backward" for each in forward), "backward", "SGD.step"]
    assert recorded.counts == dict.fromkeys([*once_a_step, "load batch"], 8) | {"next batch": 9}
    frames = recorded.rows("frames")
    assert {frame["set"] for frame in frames} == {"step"}
    for frame, step in zip(frames, recorded.zones("SGD.step"), strict=True):
        assert frame["start_ns"] < step["start_ns"] < frame["start_ns"] + frame["dur_ns"]
    names = {row["pid"]: row["name"] for row in recorded.rows("processes")}
    loaders = Counter(names[zone["pid"]] for zone in recorded.zones("load batch"))
    assert loaders == {"DataLoader worker 0": 4, "DataLoader worker 1": 4}
    arrows = [row for row in recorded.rows("flows") if row["kind"] == "batch"]
    assert len(arrows) == 8
    assert all(row["from_ns"] < row["to_ns"] for row in arrows)


# PyTorch takes seconds to import, so one program has all the cases.
PROGRAM = """
import copy, gc, traceback, warnings, weakref
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

class Fails(torch.autograd.Function):
    @staticmethod
    def forward(context, x): return x + 1
    @staticmethod
    def backward(context, gradient): raise KeyError("in backward")

class Failing(nn.Module):
    def forward(self, x): return Fails.apply(x)

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.ReLU(inplace=True), nn.Identity())
        self.heads = nn.ModuleList([nn.Linear(8, 8), nn.Dropout()])
    def forward(self, x):
        x = checkpoint(self.heads[0], self.body(x), use_reentrant=False)
        return {"y": [self.heads[1](nn.Tanh()(x))], "note": None}

class Careful(torch.optim.SGD):
    def step(self): super().step()

def story():
    torch.manual_seed(0)
    net, x, facts = Net(), torch.randn(3, 4), []
    first, second = torch.optim.SGD(net.body.parameters(), 0.1), Careful(net.heads.parameters(), 0.1)
    for number in range(3):
        with ts.zone(f"step {number}"):
            net(x)["y"][0].square().sum().backward()
            first.step(), second.step()
    second.step(), second.step()
    with ts.zone("failures"):
        for attempt in (lambda: net(x.T), lambda: nn.Sequential(Failing())(x.requires_grad_()).sum().backward()):
            try:
                attempt()
            except (RuntimeError, KeyError):
                facts.append(traceback.format_exc())
        with ts.zone("after them"):
            pass
    (slope,) = torch.autograd.grad(net(x)["y"][0].square().sum(), x, create_graph=True)
    slope.sum().backward()
    facts += [each.tolist() for each in copy.deepcopy(net).parameters()]
    facts += [each.grad.tolist() for each in (x, *net.parameters())]
    gone = weakref.ref(net)
    del net, attempt
    return [*facts, gone() is None]

@ts.zone
def helper(x, shift=1, *, scale=2): return (x + shift) * scale

class Marked(nn.Module):
    @ts.zone
    def forward(self, x, shift=2):
        super().extra_repr()
        with ts.zone("block") as zone, SHARED, ts.section("section"):
            zone.set(size=3)
            return helper(self.part(x)) + shift
    @ts.zone("named", args=True)
    def part(self, x, power=2): return x**power

SHARED = ts.zone("shared")

@ts.zone
def interrupted(x):
    with ts.zone("block") as zone:
        x = x.cos()
        torch._dynamo.graph_break()
        zone.text("after the break")
        x = x + 1
        torch._dynamo.graph_break()
        x = x * 3
    return x

def compile_all():
    graphs, x = [], torch.arange(3.0)
    def backend(graph, inputs):
        graphs.append(sum(node.op.startswith("call") for node in graph.graph.nodes))
        return graph.forward
    model = nn.Sequential(Marked())
    whole, parts = torch.compile(model, backend=backend, fullgraph=True), torch.compile(interrupted, backend=backend)
    with warnings.catch_warnings(record=True) as warned, ts.zone("compiled"):
        warnings.simplefilter("always", UserWarning)
        results = [each(x).tolist() for each in (whole, whole, parts, parts)]
    assert results == [each(x).tolist() for each in (model, model, interrupted, interrupted)]
    return graphs, [str(each.message) for each in warned if each.category is UserWarning]

before = story()
print(compile_all())
torch._dynamo.reset()
with ts.record("out.tick", torch=True):
    during = story()
    print(compile_all())
print(before == during == story(), before[-1], type(torch.optim.SGD.step) is type(story))
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    need_module("torch")
    work = Workspace(tmp_path_factory.mktemp("torch"))
    return work.python(PROGRAM).stdout.splitlines(), work.read()


def test_results_gradients_tracebacks_and_lifetimes_are_unchanged(program):
    lines, recorded = program
    assert lines[-1] == "True True True"
    assert recorded.problems == {}


def test_the_zones_of_a_step(program):
    assert outline(program[1], "step 1") == [
        "Net",
        "  Net.body",
        "    Net.body.0",
        "    Net.body.1",
        "    Net.body.2",
        "  Net.heads.0",
        "  Tanh",
        "  Net.heads.1",
        "backward",
        "  Net backward",
        "    Net.heads.1 backward",
        "    Tanh backward",
        "    Net.heads.0 backward",
        "      Net.heads.0",
        "    Net.body backward",
        "      Net.body.1 backward",
        "      Net.body.0 backward",
        "SGD.step",
        "Careful.step",
    ]
    assert program[1].zones("Net")[0]["function"] == "Net.forward"


def test_one_frame_a_step_with_several_optimizers(program):
    assert len(program[1].rows("frames")) == 3 + 2


def test_failures_end_their_zones(program):
    assert outline(program[1], "failures") == [
        *("Net", "  Net.body", "    Net.body.0"),
        *("Sequential", "  Sequential.0"),
        *("backward", "  Sequential backward", "    Sequential.0 backward"),
        "after them",
    ]


def test_marked_code_compiles_as_if_it_were_not(program):
    lines, recorded = program
    assert lines[:2] == ["([4, 1, 1, 1], [])"] * 2
    outermost = [name for name in outline(recorded, "compiled") if not name.startswith(" ")]
    assert outermost == ["Sequential", "Sequential", "interrupted", "interrupted"]
