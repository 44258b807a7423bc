"""The copy of the source that a trace keeps."""

from tickscope.store.reader import TraceReader

USES_LIBRARY = "import library, unmarked; library.work()"


def copy_of(work, name):
    return TraceReader(str(work.output)).source(str(work.folder / name))


def test_files_with_zones_are_copied_in_their_own_encoding(work):
    work.write("unmarked.py", "")
    source = "# coding: latin-1\r\nimport tickscope\r\n@tickscope.zone\r\ndef work(): 'café'\r\n"
    (work.folder / "library.py").write_bytes(source.encode("latin-1"))
    work.run(USES_LIBRARY)
    (work.folder / "library.py").unlink()
    assert copy_of(work, "library.py")[1:] == (source.replace("\r", ""), False)
    assert copy_of(work, "unmarked.py") is None


def test_copying_can_be_switched_off(work):
    work.run('with ts.zone("a"): "a password"', "--auto", "--disable", "source")
    assert TraceReader(str(work.output)).frames(b"SRCE") == []


def test_a_file_that_was_edited_meanwhile_is_marked(work):
    work.run('import time; os.utime(__file__, (time.time() + 1,) * 2)\nwith ts.zone("a"): pass')
    assert copy_of(work, "app.py").was_edited


def test_what_is_not_a_text_file_is_left_alone(work):
    source = """
        os.mkfifo("pipe"); open("binary", "wb").write(bytes(9))
        for name in ("pipe", "binary", "missing", ".", "/dev/zero"):
            exec(compile("with ts.zone('a'): pass", os.path.abspath(name), "exec"))
    """
    assert work.run(source).counts == {"a": 5}
    assert TraceReader(str(work.output)).frames(b"SRCE") == []


def test_a_reloaded_file_is_copied_again(work):
    work.write("library.py", "import tickscope\nwith tickscope.zone('old'): pass\n")
    source = """
        import importlib, time, library
        from tickscope.store.reader import TraceReader
        while not TraceReader("out.tick").source(library.__file__): time.sleep(0.01)
        time.sleep(0.05)
        open("library.py", "a").write("with tickscope.zone('new'): pass")
        importlib.reload(library)
    """
    work.run(source)
    assert (
        "'new'" in copy_of(work, "library.py").text,
        copy_of(work, "library.py").was_edited,
    ) == (True, True)
