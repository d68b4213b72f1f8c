"""Serve the viewer on loopback. It answers only GET, and reads nothing outside the run."""

import re
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources

from tool_env.errors import InputError
from tool_env.rollouts.run import Run
from tool_env.rollouts.viewer.pages import Pages

_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; "
    "img-src data:"
)
# Another site can point its own name at loopback, and must not then read the run.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_GROUP = re.compile(r"/group/(\d+)(?:/(\d+)(/tokens)?)?")


def viewer(run: Run, port: int) -> ThreadingHTTPServer:
    """A server that is listening, for the caller to `serve_forever`."""
    lock = threading.Lock()

    def answer(address: urllib.parse.SplitResult) -> tuple[str, str]:
        if address.path == "/":
            return "text/html", pages.run(dict(urllib.parse.parse_qsl(address.query)))
        if address.path == "/version":
            return "text/plain", pages.version()
        if address.path == "/follow.js":
            return "text/javascript", (
                resources.files(__package__) / "templates/follow.js"
            ).read_text()
        if (found := _GROUP.fullmatch(address.path)) is None:
            raise LookupError
        if found[2] is None:
            return "text/html", pages.group(int(found[1]))
        return "text/html", pages.episode(int(found[1]), int(found[2]), bool(found[3]))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
                return self.send_error(403, "Open this page as 127.0.0.1 or localhost")
            try:
                with lock:
                    kind, text = answer(urllib.parse.urlsplit(self.path))
            except (InputError, OSError) as error:
                return self.send_error(500, "The run cannot be read", str(error))
            except (LookupError, ValueError):
                return self.send_error(404, "The run has no such page")
            self.send_response(200)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Security-Policy", _POLICY)
            self.end_headers()
            self.wfile.write(text.encode())
            return None

        def log_message(self, *arguments: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {error.strerror}. Give another --port."
        ) from None
    pages = Pages(run)
    return server
