"""How the viewer reaches Tracy's clients. The command line provides it."""

from typing import Any, Protocol


class Connector(Protocol):
    def connect(self, host: str, ports: str) -> str | None:
        """The path of the new trace. None while nothing answers: ask again, or it gives up."""

    def announced(self) -> list[dict[str, Any]]:
        """It listens only while this is asked again and again."""

    def tidy(self) -> None:
        """Is called now and then."""

    def close(self) -> None:
        """Ends the captures."""
