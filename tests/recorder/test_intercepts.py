def test_callbacks_surround_calls_only_while_recording(work):
    source = """
    import traceback
    from tickscope.recorder import _native
    seen = []
    def halve(number):
        return 8 // number
    def before(number):
        return None if number == 4 else number
    def after(number, result):
        seen.append((number, result))
        if number == 8:
            raise KeyboardInterrupt
    def story():
        for number in (2, 4, 0, 8):
            try:
                yield halve(number)
            except BaseException as error:
                yield type(error).__name__, len(traceback.extract_tb(error.__traceback__))
    assert _native.intercept(halve, before, after, True)
    assert not _native.intercept(halve, before, after, True)
    plain = list(story())
    with ts.record("out.tick"):
        assert list(story()) == [*plain[:3], ("KeyboardInterrupt", 2)]
        _native.stop_intercepting(halve)
        assert list(story()) == plain == [4, 2, ("ZeroDivisionError", 2), 1]
    print(seen, type(halve) is type(story))
    """
    assert work.python(source).stdout == "[(2, 4), (0, None), (8, 1)] True\n"
