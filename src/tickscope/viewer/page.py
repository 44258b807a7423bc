"""The files of the page. Only those listed at the start are served, so no path is ever resolved."""

from pathlib import Path

from starlette.responses import Response

from tickscope.viewer.parameters import RequestError

_FOLDER = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
_PLUG_IN_FOLDERS = ("tracks", "panels")


class Page:
    def __init__(self) -> None:
        found = sorted(path for path in _FOLDER.rglob("*") if path.suffix in _TYPES)
        self._files = {path.relative_to(_FOLDER).as_posix(): path for path in found}
        self._modules = [name for name in self._files if name.endswith(".js")]

    def plug_ins(self) -> dict[str, list[str]]:
        return {
            folder: [name for name in self._modules if name.startswith(folder + "/")]
            for folder in _PLUG_IN_FOLDERS
        }

    def serve(self, name: str) -> Response:
        if (path := self._files.get(name or "index.html")) is None:
            raise RequestError("the page has no such file", 404)
        data = path.read_bytes()
        if path.suffix == ".html":
            # Otherwise each level of imports would cost a round trip, which is slow in a tunnel.
            links = "".join(f'<link rel="modulepreload" href="{each}">' for each in self._modules)
            data = data.replace(b"</head>", f"{links}</head>".encode())
        return Response(data, media_type=_TYPES[path.suffix])
