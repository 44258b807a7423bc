import pytest
from support import EXAMPLES, need_module

from tickscope.store.reader import TraceReader


@pytest.fixture(autouse=True)
def ipython(monkeypatch, tmp_path):
    need_module("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "profile"))


def test_the_example(work):
    process = work.python(
        f"import IPython; IPython.start_ipython([{str(EXAMPLES / 'cell_magic.ipy')!r}])"
    )
    assert "fibonacci" in process.stdout
    assert process.stdout.endswith("610\n")
    assert work.read("cell.tick").counts["fibonacci"] == 1973


def test_cells_keep_their_values_errors_and_source(work):
    source = """
    from IPython import InteractiveShell
    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext tickscope\\nimport tickscope as ts")
    good = shell.run_cell("%%tickscope\\nwith ts.zone('kept'): answer = 6\\nanswer * 7")
    assert (good.result, shell.user_ns["answer"]) == (42, 6)
    bad = shell.run_cell("%%tickscope -o 'bad one.tick'\\nwith ts.zone('failing'): 1 / 0")
    assert type(bad.error_in_exec) is ZeroDivisionError
    for flags in ("--nonsense", "-o 'bad one.tick'", "'", "--sample-hz 0"):
        refused = shell.run_cell(f"%%tickscope {flags}\\nanswer = 0")
        assert type(refused.error_in_exec).__name__ == "UsageError", flags
    assert not ts.is_recording() and shell.user_ns["answer"] == 6
    """
    process = work.python(source)
    assert "tickscope view 'bad one.tick'" in process.stdout
    assert work.read("bad one.tick").counts == {"failing": 1}
    file = work.read("trace.tick").zone("kept")["file"]
    assert "answer * 7" in TraceReader(str(work.folder / "trace.tick")).source(file).text
