import sys

from support import need_module


def test_decorated_functions_keep_their_types(work):
    need_module("mypy")
    work.write(
        "user.py",
        """
        import asyncio, threading
        from collections.abc import AsyncIterator, Iterator
        from typing import assert_type
        import tickscope as ts

        @ts.zone
        def plain(count: int) -> str: return ""
        @ts.zone("name", color=1, args=True, skip=("key",))
        async def fetch(key: str) -> bytes: return b""
        @ts.zone
        def items() -> Iterator[int]: yield 1
        @ts.zone(level="debug")
        async def stream() -> AsyncIterator[int]: yield 1
        class Shape:
            @ts.zone
            def area(self) -> float: return 1
            @ts.zone
            @classmethod
            def make(cls) -> int: return 1

        async def main() -> int:
            assert_type(await fetch("k"), bytes)
            assert_type((next(items()), await anext(stream())), tuple[int, int])
            assert_type((plain(1), Shape().area(), Shape.make()), tuple[str, float, int])
            locks: list[threading.Lock | threading.RLock] = [ts.Lock(), ts.RLock("name")]
            with threading.Condition(ts.Lock()), ts.Condition("name"), ts.SharedLock().shared():
                assert_type((ts.Lock().acquire(timeout=1), ts.Condition().wait()), tuple[bool, bool])
            async with asyncio.Condition(ts.AsyncLock("name")): ts.LockMarks().wait(shared=True)
            assert_type((ts.parameter("a", True), ts.parameter("b", 1, max=9)), tuple[bool, int])
            plain("wrong")  # type: ignore[arg-type]
            ts.start("a.tick", automatic=True)  # type: ignore[call-arg]
            with ts.record("a.tick", auto=True), ts.section("s"), ts.zone("z") as zone:
                zone.set(batch=32)
                return len(ts.open("a.tick").table("zones"))
        """,
    )
    process = work.call([sys.executable, "-m", "mypy", "--strict", "user.py"])
    assert process.returncode == 0, process.stdout
