import asyncio
import collections.abc
import copy
import doctest
import functools
import inspect
import pickle
import sys
import types
import weakref
from unittest import mock

import pytest
from support import SANITIZED, need_module

import tickscope as ts


@ts.zone
def plain(first: int, second: str = "x", *, third: float = 1.0) -> str:
    """>>> plain(1)
    '1x'
    """
    return f"{first}{second}"


@ts.zone("named")
def generator():
    received = yield 1
    return (received,)


@ts.zone
async def coroutine(value):
    await asyncio.sleep(0)
    return value


@ts.zone
async def async_generator():
    yield (yield 1)


class Shapes:
    @ts.zone
    def method(self):
        return self

    @ts.zone
    @classmethod
    def above_class(cls):
        return cls

    @classmethod
    @ts.zone
    def below_class(cls):
        return cls

    @ts.zone
    @staticmethod
    def above_static(value):
        return value

    @ts.zone
    @property
    def attribute(self):
        return 5

    @ts.zone
    @functools.cached_property
    def cached(self):
        return object()

    @ts.zone
    def __init_subclass__(cls):
        cls.seen = cls

    builtin = ts.zone(len)


def test_a_function_inspects_like_the_original():
    bare = plain.__wrapped__
    assert inspect.isfunction(plain)
    assert inspect.signature(plain) == inspect.signature(bare)
    assert inspect.getfullargspec(plain) == inspect.getfullargspec(bare)
    assert inspect.getsource(plain) == inspect.getsource(bare)
    for name in ("__name__", "__qualname__", "__module__", "__doc__", "__annotations__"):
        assert getattr(plain, name) == getattr(bare, name)
    assert repr(plain) == repr(bare)
    assert weakref.ref(plain)() is copy.copy(plain) is copy.deepcopy(plain) is plain
    assert [test.name for test in doctest.DocTestFinder().find(plain)] == ["plain"]
    with pytest.raises(TypeError):
        mock.create_autospec(plain)()


def test_each_kind_of_function_keeps_its_kind():
    assert inspect.isgeneratorfunction(generator)
    assert inspect.iscoroutinefunction(coroutine)
    assert inspect.isasyncgenfunction(async_generator)
    assert inspect.isgenerator(generator())
    assert inspect.isasyncgen(async_generator())
    running = coroutine(1)
    assert inspect.iscoroutine(running)
    assert not isinstance(running, collections.abc.Iterable)
    assert inspect.getcoroutinestate(running) == inspect.CORO_CREATED
    assert asyncio.run(running) == 1
    with pytest.raises(TypeError):
        coroutine()


def test_generators_pass_values_both_ways():
    steps = generator()
    assert next(steps) == 1
    with pytest.raises(StopIteration) as stop:
        steps.send(7)
    assert stop.value.value == (7,)

    @types.coroutine
    def legacy():
        return (yield from coroutine(3))

    class Awaitable:
        def __await__(self):
            return coroutine(4).__await__()

    async def main():
        items = async_generator()
        found = [await anext(items), await items.asend(2), await legacy(), await Awaitable()]
        await items.aclose()
        return [*found, await ts.zone(legacy)(), await asyncio.wait_for(coroutine(5), 30)]

    assert asyncio.run(main()) == [1, 2, 3, 4, 3, 5]


def test_a_coroutine_cannot_be_awaited_twice_at_once():
    async def wait(shared):
        return await shared

    async def main():
        shared = coroutine(1)
        return await asyncio.gather(wait(shared), wait(shared), return_exceptions=True)

    assert list(map(str, asyncio.run(main()))) == ["1", "coroutine is being awaited already"]


def test_methods_bind_as_before():
    class Child(Shapes):
        pass

    shape = Child()
    assert shape.method() is shape
    assert shape.above_class() is Child.below_class() is Child.seen is Child
    assert (shape.above_static(3), shape.attribute, shape.builtin("ab")) == (3, 5, 2)
    assert shape.cached is shape.cached
    assert inspect.ismethod(shape.method)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_it_pickles_by_name(protocol):
    assert sys.modules[plain.__module__].plain is plain
    for function in (plain, generator, coroutine, async_generator, Shapes.method):
        assert pickle.loads(pickle.dumps(function, protocol)) is function
    assert pickle.loads(pickle.dumps(Shapes.above_class, protocol))() is Shapes


def test_cloudpickle_takes_the_zone_to_a_worker(work):
    need_module("cloudpickle")
    run = work.run(
        """
        import cloudpickle, subprocess
        @ts.zone(args=True)
        def factorial(n):
            return n * factorial(n - 1) if n else 1
        def make(step):
            @ts.zone("closure")
            def add(n): return n + step
            return add
        worker = "import pickle, sys; f, g = pickle.load(sys.stdin.buffer); print(g(f(3)))"
        subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps((factorial, make(1))))
        """
    )
    assert run.process.stdout == "7\n"
    assert run.counts == {"factorial": 4, "closure": 1}


def test_it_stacks_with_other_decorators(work):
    run = work.run(
        """
        import asyncio, contextlib, functools
        def passing(function):
            return functools.wraps(function)(lambda *args: function(*args))
        @ts.zone("above cache")
        @functools.lru_cache
        @ts.zone("below cache")
        def square(n): return n * n
        assert [square(3), square(3), square.cache_info().hits] == [9, 9, 1]

        @ts.zone("outer")
        @passing
        @ts.zone("inner")
        async def wait():
            await asyncio.sleep(0)
            spend(5)
        asyncio.run(wait())

        @contextlib.contextmanager
        @ts.zone("manager")
        def manager():
            spend(2); yield; spend(3)
        with manager(): spend(100)
        """,
        exact=True,
    )
    assert (run.counts["above cache"], run.counts["below cache"]) == (2, 1)
    assert (run.times("outer"), run.times("inner")) == ([(5, 5, 0)], [(5, 5, 5)])
    assert [zone["dur_ns"] for zone in run.zones("manager")] == [2, 3]


def test_arguments_are_bounded_and_run_no_user_code(work):
    run = work.run(
        """
        import weakref
        class Tensor:
            def __repr__(self): os._exit(9)
        class Model:
            @ts.zone(args=True, skip=("password",))
            def fit(self, count, text, password, tensor, *rest, nested=None, **more): pass
        loop = []; loop.append(loop)
        tensor = Tensor(); alive = weakref.ref(tensor)
        Model().fit(3, "x" * 10**6, "hunter2", tensor, 1, 2, nested=loop, many=list(range(10**6)))
        del tensor
        assert alive() is None
        @ts.zone(args=True)
        def items(limit): yield limit
        list(items(4))
        ts.zone("huge", args=True)(lambda span: 0)(range(10**5000))
        """
    )
    assert run.attributes(run.zone("Model.fit")) == {
        "count": 3,
        "text": "x" * 117 + "...",
        "tensor": "<Tensor>",
        "rest": "(1, 2)",
        "nested": "[[[[...]]]]",
        "many": "[0, 1, 2, 3, 4, 5, 6, 7, ...]",
    }
    assert [run.attributes(zone) for zone in run.zones("items")] == [{"limit": 4}, {}]


def test_tracebacks_and_callers_are_unchanged(work):
    run = work.run(
        """
        import traceback
        @ts.zone
        def fail():
            assert sys._getframe(1).f_code.co_name == "<module>"
            raise KeyError
        try: fail()
        except KeyError as error:
            print([entry.name for entry in traceback.extract_tb(error.__traceback__)])
        """
    )
    assert run.process.stdout == "['<module>', 'fail']\n"


def test_runaway_recursion_raises_instead_of_crashing(work):
    process = work.python(
        """
        import threading
        sys.setrecursionlimit(10**7)
        @ts.zone
        def descend(): descend()
        @ts.zone
        def delegate(): yield from delegate()
        def attempt():
            for call in (descend, lambda: next(delegate())):
                try: call()
                except RecursionError: print("caught")
        attempt()
        threading.stack_size(1 << 20)
        threading.Thread(target=attempt).start()
        """
    )
    assert process.stdout.split() == ["caught"] * 4


def test_deep_nesting(work):
    depth = 2000 if SANITIZED else 100_000  # that build borrows no stacks
    run = work.run(
        f"""
        sys.setrecursionlimit(200_000)
        @ts.zone
        def decorated(depth):
            spend(1)
            if depth > 1: decorated(depth - 1)
        def blocks(depth):
            with ts.zone("block"):
                if depth > 1: blocks(depth - 1)
        decorated({depth}); blocks(10_000)
        """,
        exact=True,
    )
    assert [zone["dur_ns"] for zone in run.zones("decorated")] == list(range(depth, 0, -1))
    assert [zone["depth"] for zone in run.zones("block")] == list(range(10_000))


@pytest.mark.skipif(sys.version_info < (3, 12), reason="3.11 has no guard for C recursion")
def test_the_deepest_call_still_has_room_for_c_recursion(work):
    process = work.python(
        """
        import json
        sys.setrecursionlimit(50_000)
        @ts.zone
        def descend(depth):
            if depth % 500 == 0:
                try: json.loads("[" * 500_000)
                except RecursionError: print("refused")
            if depth: descend(depth - 1)
        descend(14_500)
        """
    )
    assert process.stdout.split() == ["refused"] * 30


def test_switched_off_leaves_functions_unwrapped(work):
    work.python(
        """
        def bare(): pass
        assert ts.zone(bare) is ts.zone("name")(bare) is bare
        with ts.record("out.tick"), ts.zone("still usable"):
            assert not ts.is_recording()
        """,
        env={"TICKSCOPE": "off"},
    )
    assert not work.output.exists()
