"""The two routes of the Hugging Face hub that a pull uses, served on loopback."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "c0ffee00" * 5


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}  # name -> filename -> bytes
        self.gated = set()
        self.altered = set()  # filenames whose bytes change on their way
        self.failing = set()  # filenames that cannot be had
        self.downloads = []

    def publish(self, name, folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        self.repositories[name] = {str(p.relative_to(folder)): p.read_bytes() for p in files}


@contextmanager
def running_hub():
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def _digest(filename, body):
    """As the hub has it: weights lie outside git."""
    if filename.endswith((".gguf", ".safetensors")):
        return hashlib.sha256(body).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        route = self.path.partition("?")[0].removeprefix("/api/models").removeprefix("/")
        name, _, filename = route.partition(f"/resolve/{COMMIT}/")
        files = self.server.repositories.get(name)
        if files is None:
            self._answer(404, error="RepoNotFound")
        elif not filename:
            siblings = [{"rfilename": filename} for filename in files]
            self._answer(
                200, json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode()
            )
        elif name in self.server.gated:
            self._answer(403, error="GatedRepo")
        elif filename not in files or filename in self.server.failing:
            self._answer(404, error="EntryNotFound")
        else:
            if self.command == "GET":
                self.server.downloads.append(filename)
            body = files[filename]
            etag = _digest(filename, body)
            if filename in self.server.altered:
                body = body[:-1] + bytes([body[-1] ^ 1])
            self._answer(200, body, etag=etag)

    def do_HEAD(self):
        self.do_GET()

    def _answer(self, status, body=b"", error="", etag=""):
        self.send_response(status)
        self.send_header("X-Error-Code", error)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{etag}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
