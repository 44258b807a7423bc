import os
import signal
import sys
import urllib.request

import pytest
from support import TICKSCOPE, need_module, wait_until


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pools_land_in_each_recording_on_one_clock(work, method):
    work.python(
        f"""
        import multiprocessing
        @ts.zone
        def job(n): return os.getpid()
        if __name__ == "__main__":
            for name in ("first.tick", "second.tick"):
                with ts.record(name), ts.zone("parent"):
                    with multiprocessing.get_context("{method}").Pool(2) as pool:
                        pool.map(job, range(10)); pool.close(); pool.join()
        """
    )
    for name in ("first.tick", "second.tick"):
        run = work.read(name)
        parent, jobs = run.zone("parent"), run.zones("job")
        assert (len(jobs), run.problems) == (10, {})
        for job in jobs:
            assert (job["depth"], job["pid"] != parent["pid"]) == (0, True)
            assert parent["start_ns"] < job["start_ns"] < parent["start_ns"] + parent["dur_ns"]


def test_fork_subprocess_and_exec(work):
    work.write("child.py", "import sys, tickscope as ts\nwith ts.zone(sys.argv[1]): pass")
    run = work.run(
        """
        import subprocess
        with ts.zone("around the fork"):
            if not (pid := os.fork()):
                with ts.zone("forked"): pass
        if not pid:
            os.execv(sys.executable, [sys.executable, "child.py", "after exec"])
        os.waitpid(pid, 0)
        subprocess.run([sys.executable, "-I", "child.py", "isolated"], check=True)
        subprocess.run(f"'{sys.executable}' child.py 'through a shell'", shell=True, check=True)
        """
    )
    names = ["around the fork", "forked", "after exec", "isolated", "through a shell"]
    assert [zone["name"] for zone in run.zones()] == names
    for key in (
        "process_id",
        "track_id",
    ):  # though a fork keeps pthread's id, and exec the kernel's
        assert len({zone[key] for zone in run.zones()}) == 5
    assert run.zone("forked")["pid"] == run.zone("after exec")["pid"]
    assert [row["name"] for row in run.rows("processes")] == ["app.py"] * 2 + ["child.py"] * 3


def test_forking_while_other_threads_record(work):
    run = work.run(
        """
        import threading, warnings
        warnings.simplefilter("ignore")
        running = True
        def produce():
            with ts.zone("across"): yield
        def churn():
            while running: list(produce())
        threading.Thread(target=churn).start()
        for _ in range(30):
            if not (pid := os.fork()):
                with ts.zone("child"): list(produce())
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
        running = False
        """,
        "--wait",
        problems=None,
    )
    assert run.counts["child"] == 30
    assert set(run.problems) <= {"waited"}


def test_children_that_cannot_be_followed_run_and_are_named(work):
    run = work.run(
        """
        import subprocess
        child = "import time; time.sleep(1); print('fine')"
        subprocess.run([sys.executable, "-S", "-c", child], check=True)
        kept = {key: value for key, value in os.environ.items() if "TICKSCOPE" not in key}
        subprocess.run([sys.executable, "-c", child], env=kept, check=True)
        """,
        problems=["unfollowed_child"],
    )
    assert (run.process.stdout.split(), run.problems["unfollowed_child"]) == (["fine"] * 2, 2)


def test_following_children_can_be_disabled(work):
    run = work.run(
        """
        import subprocess
        subprocess.run([sys.executable, "-c", "import tickscope as ts; assert not ts.is_recording()"], check=True)
        if not os.fork(): os._exit(ts.is_recording())
        assert os.wait()[1] == 0
        """,
        "--disable=children",
    )
    assert len(run.rows("processes")) == 1


def test_a_descendant_that_lives_on_is_not_waited_for(work):
    process = work.spawn_run(
        """
        if not os.fork():
            with ts.zone("lingering"):
                sys.stdin.readline()
                for _ in range(10**5):
                    with ts.zone("unheard"): pass
            print(ts.is_recording(), flush=True)
        """
    )
    assert process.wait() == 0
    assert work.read().problems == {"outlived": 1, "open_zones": 1}
    assert process.communicate("\n")[0] == "False\n"


def test_a_command_with_no_python_says_so(work):
    process = work.cli("run", "-o", work.output, "--", "sh", "-c", "echo hi; exit 3")
    assert (process.returncode, process.stdout) == (3, "hi\n")
    assert "no process joined" in process.stderr


def test_gunicorn_workers_are_recorded(work):
    need_module("gunicorn")
    work.write(
        "site_app.py",
        """
        import tickscope as ts
        @ts.zone
        def application(environ, respond):
            respond("200 OK", []); return [b"ok"]
        """,
    )
    server = [sys.executable, "-m", "gunicorn", "-w", "2", "-b", "127.0.0.1:0", "site_app"]
    env = {"HOME": str(work.folder), "XDG_RUNTIME_DIR": str(work.folder)}
    process = work.spawn([*TICKSCOPE, "run", "-o", work.output, "--", *server], env=env)
    line = wait_until(lambda: "Listening at" in (line := process.stderr.readline()) and line)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(20):
        with opener.open(line.split("at: ")[1].split()[0]) as response:
            assert response.read() == b"ok"
    os.kill(process.pid, signal.SIGTERM)
    assert process.wait() == 0
    assert work.read().counts == {"application": 20}
    assert len(work.read().rows("processes")) >= 2
