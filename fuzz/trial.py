"""One input through its parser, and questions to what comes of it."""

import tempfile
import zlib
from pathlib import Path
from random import Random

from fuzz import questions
from fuzz.targets import Target

FEW_QUESTIONS, EVERY_QUESTION = 4, len(questions.QUESTIONS)


def attempt(target: Target, data: bytes, question_count: int = EVERY_QUESTION) -> int:
    """Returns the number of answers. Any exception is a finding. The input picks the questions."""
    with tempfile.TemporaryDirectory(prefix="tickscope-fuzz-") as folder:
        path = target.make_file(data, Path(folder))
        return questions.ask(path, Random(zlib.crc32(data)), question_count)
