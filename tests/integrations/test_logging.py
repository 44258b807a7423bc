import sys

from support import EXAMPLES


def messages(recorded):
    return [(row["level"], row["text"]) for row in recorded.rows("messages")]


def test_the_example(work):
    recorded = work.example("log_messages.py")
    assert messages(recorded) == [
        ("info", "loader: loading ship.png"),
        ("info", "loader: loading missing.png"),
        ("warning", "loader: missing.png is not there; using a placeholder"),
        ("info", "loader: loading stars.png"),
    ]
    first = recorded.rows("messages")[0]
    source = EXAMPLES / "log_messages.py"
    assert first["file"] == str(source)
    assert "log.info(" in source.read_text().splitlines()[first["line"] - 1]


AWKWARD = """
import logging
root = logging.getLogger()
logging.getLogger("early").warning("by the last resort")
print(root.handlers, root.hasHandlers(), root.level)
logging.basicConfig(stream=sys.stdout, format="%(levelname)s %(message)s", level=5)
logging.log(5, "faint")
logging.log(99, "loud")
private = logging.getLogger("private")
private.propagate = False
def redact(record):
    record.args = ("***",)
    return "drop" not in record.msg
private.addFilter(redact)
private.error("password %s", "hunter2")
private.error("drop %s", "this")
logging.info("%d", "not a number")
class Chatty:
    def __str__(self): return "chatty"
logging.debug(Chatty())
try: 1 / 0
except ZeroDivisionError: logging.exception("failed")
root.handle(logging.makeLogRecord({"msg": "by hand", "levelno": 30, "name": "root"}))
"""


def test_the_programs_own_output_is_unchanged(work):
    recorded, plain = work.run(AWKWARD), work.call([sys.executable, "app.py"])
    assert recorded.process.stdout == plain.stdout
    assert "--- Logging error ---" in plain.stderr
    assert recorded.process.stderr.startswith(plain.stderr)
    *simple, (level, failure), by_hand = messages(recorded)
    assert simple == [
        ("warning", "early: by the last resort"),
        ("trace", "faint"),
        ("fatal", "loud"),
        ("error", "private: password ***"),
        ("info", "%d (could not be formatted)"),
        ("debug", "chatty"),
    ]
    assert level == "error"
    assert failure.startswith("failed\nTraceback")
    assert failure.endswith("ZeroDivisionError: division by zero")
    assert by_hand == ("warning", "by hand")


WITH_HANDLER = """
import logging
from tickscope.integrations.logging import Handler
handler = Handler()
handler.setFormatter(logging.Formatter("<%(message)s>"))
logging.getLogger("game").addHandler(handler)
def log():
    logging.getLogger("game.physics").warning("one")
    logging.getLogger("other").error("two")
with ts.record("all.tick"): log()
assert "filter" not in vars(logging.Logger)
with ts.record("some.tick", disable="logging"): log()
with ts.record("filtered.tick", filter="game=error"): log()
log()
"""


def test_a_handler_by_hand_and_filters(work):
    work.python(WITH_HANDLER)
    both = [("warning", "game.physics: one"), ("error", "other: two")]
    assert messages(work.read("all.tick")) == both
    assert messages(work.read("some.tick")) == [("warning", "<one>")]
    assert messages(work.read("filtered.tick")) == both[1:]


FORK_WHILE_LOGGING = """
import logging, threading
log = logging.getLogger("app")
log.addHandler(logging.NullHandler())
formatting, forked = threading.Event(), threading.Event()
class Slow:
    def __str__(self):
        formatting.set(), forked.wait()
        return "parent"
threading.Thread(target=log.error, args=(Slow(),)).start()
formatting.wait()
if not os.fork():
    heir = threading.Thread(target=log.error, args=("child",))  # it gets the other's id
    heir.start(), heir.join()
    os._exit(0)
os.wait()
forked.set()
"""


def test_a_fork_while_another_thread_logs(work):
    found = messages(work.run(FORK_WHILE_LOGGING))
    assert sorted(found) == [("error", "app: child"), ("error", "app: parent")]
