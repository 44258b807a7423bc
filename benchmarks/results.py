from typing import NamedTuple


class Result(NamedTuple):
    what: str
    measured: str
    target: str
    met: bool | None  # None if it could not be judged

    def __str__(self) -> str:
        verdict = {True: "yes", False: "NO", None: "-"}[self.met]
        return f"| {self.what} | {self.measured} | {self.target} | {verdict} |"
