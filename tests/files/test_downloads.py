"""Downloads from a server on this machine, which hangs up half-way through each file."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants

from motiontune import InputError
from motiontune.backbone.wan.hub import download
from motiontune.perception.language import VisionLanguageModel
from motiontune.perception.weights import Weights

COMMIT, CONTENT = "a" * 40, b"0123456789"


class Dropping(BaseHTTPRequestHandler):
    def do_HEAD(self, content=CONTENT):
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", '"tag"')
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()

    def do_GET(self):
        if self.path.startswith("/api/"):
            model = {"id": "a/b", "sha": COMMIT, "siblings": [{"rfilename": "config.json"}]}
            tree = [{"type": "file", "path": "config.json", "size": len(CONTENT), "oid": COMMIT}]
            self.do_HEAD(listing := json.dumps(tree if "/tree/" in self.path else model).encode())
            self.wfile.write(listing)
        else:
            self.server.downloads += 1
            self.do_HEAD()
            self.wfile.write(CONTENT[:5] if self.server.drops else CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Dropping) as server:
        server.drops, server.downloads = True, 0
        server.address = f"http://127.0.0.1:{server.server_port}"
        files = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", files)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MOTIONTUNE_CACHE", str(tmp_path / "cache"))
        monkeypatch.delenv("MOTIONTUNE_WEIGHTS", raising=False)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("fetch", "message"),
    [
        (lambda: download("a/b", ["*.json"]), r"Cannot get a/b .* connection"),
        (Weights("Reader", "a/b", ("config.json",)).locate, "Reader could not be downloaded"),
        (VisionLanguageModel("a/b").checked, "Cannot load the vision-language model a/b"),
    ],
)
def test_a_connection_to_the_hub_that_keeps_dropping_is_said_plainly(server, fetch, message):
    with pytest.raises(InputError, match=message):
        fetch()
    assert server.downloads > 1


def test_half_a_file_is_never_kept_as_the_weights(server):
    weights = Weights("Reader", "a/b", ("a.pt",), server.address)
    with pytest.raises(InputError, match="Reader could not be downloaded"):
        weights.locate()
    server.drops = False
    assert (weights.locate() / "a.pt").read_bytes() == CONTENT
