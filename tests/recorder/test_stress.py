"""Starts, stops, forks and brief threads, all at once and in a seeded order.

`ROUNDS=100 pytest tests/recorder/test_stress.py` is the long form.
"""

import os

import pytest

ROUNDS = int(os.environ.get("ROUNDS", 0))
PROGRAM = """
    import asyncio, faulthandler, gc, queue, random, signal, threading, time, warnings
    warnings.simplefilter("ignore")
    faulthandler.enable()
    seed, rounds = {seed}, {rounds}
    shared, lock, plain, begun = ts.zone("shared"), ts.Lock("lock"), threading.RLock(), queue.SimpleQueue()
    OPTIONS = [{{"auto": True}}, {{"c_calls": True}}, {{"memory": "exact"}}, {{"memory": True}}, {{"locks": True}},
               {{"stacks": 8}}, {{"zone": "random.Random.choice"}}, {{"buffer_size": "8MiB"}}]

    @ts.zone
    def produce():
        with ts.zone("across"): yield 1; yield 2
    @ts.zone
    async def task():
        with ts.zone("awaiting"): await asyncio.sleep(0)
    async def tasks(): await asyncio.gather(task(), task())
    def mark():
        with shared, ts.zone("marked") as zone, ts.frame_span("span"):
            zone.value(sum(produce())); ts.plot("p", 1); ts.message("m", stack=3)
    def locked():
        with lock, plain: mark()
    def hand_over():
        next(items := produce()); begun.put(items); list(begun.get())
    def in_thread(work):
        thread = threading.Thread(target=work); thread.start(); thread.join()
    def in_fork(work):
        if "ASAN_OPTIONS" in os.environ: return work()  # its allocator can stay locked in a child
        if not (pid := os.fork()):
            signal.alarm(60)
            work(); os._exit(0)
        assert (status := os.waitpid(pid, 0)[1]) == 0, status
    def new_code(): exec("mark()")
    ACTS = [mark, locked, hand_over, new_code, lambda: gc.collect(0), lambda: asyncio.run(tasks()),
            lambda: in_thread(mark), lambda: in_thread(hand_over), lambda: in_fork(lambda: in_thread(mark))]

    def churn(chance):
        while is_running: chance.choice(ACTS)(); time.sleep(chance.random() * 0.004)
    def forever():
        while True: mark(); time.sleep(0.001)
    def probe():
        with ts.zone("probe"): pass
    def fail(failure): sys.__excepthook__(*failure[:3]); os._exit(1)

    threading.excepthook, is_running, chance = fail, True, random.Random(seed)
    sys.setswitchinterval(1e-4)
    for act in ACTS: act()  # a fork in the middle of an import is the program's own mistake
    threads = [threading.Thread(target=churn, args=[random.Random(chance.random())]) for _ in range(3)]
    for thread in [*threads, threading.Thread(target=forever, daemon=True)]: thread.start()
    for index in range(rounds):
        options = {{key: value for each in chance.sample(OPTIONS, 3) for key, value in each.items()}}
        here_or_not = lambda work: chance.choice([work, lambda: in_thread(work)])()
        here_or_not(lambda: ts.start(f"{{index}}.tick", wait=True, **options))
        probe(); in_thread(probe); in_fork(probe); in_thread(lambda: in_fork(lambda: in_fork(probe)))
        time.sleep(chance.random() * 0.1)
        if index < rounds - 1: here_or_not(ts.stop)
    is_running = False
    """
# Each start and stop cuts through all that is under way, forks too.
EXPECTED = {"open_zones", "unmatched_ends", "unmatched_flows", "unfollowed_child", "waited"}


@pytest.mark.parametrize("seed", range(max(ROUNDS // 10, 1)))
def test_starts_stops_forks_and_threads_in_any_order(work, seed):
    rounds = 10 if ROUNDS else 3
    env = {"TICKSCOPE_DISABLE": "" if seed % 2 else "samples", "TMPDIR": str(work.folder)}
    process = work.python(PROGRAM.format(seed=seed, rounds=rounds), env=env)
    assert [line for line in process.stderr.splitlines() if "only Python frames" not in line] == []
    for index in range(rounds):
        run = work.read(f"{index}.tick")
        probes = run.trace.stats(name="probe")["zones"]
        assert [row["count"] for row in probes if row["kind"] == "zone"] == [4]
        assert set(run.problems) <= EXPECTED, run.rows("problems")
    assert not list(work.folder.glob("tickscope-*"))
