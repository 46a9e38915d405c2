import hashlib
import http.server
import threading

import pytest

from rll_jax.datasets import catalogue, downloads
from rll_jax.errors import InputError

CONTENT = b"the published content\n" * 100


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = b"other content" if self.server.mode == "wrong" else CONTENT
        self.send_response(404 if self.server.mode == "gone" else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:20] if self.server.mode == "cut off" else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.mode, server.requests = "right", 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/toy.gz"
        file = downloads.DataFile("toy/toy.gz", url, hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setitem(
            catalogue.STORED_IMAGES, "toy", catalogue.Stored("toy", (file,), "a toy")
        )
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def test_a_missing_file_is_downloaded_once(server, tmp_path):
    assert (
        catalogue.locate("toy", tmp_path) == catalogue.locate("toy", tmp_path) == tmp_path / "toy"
    )
    assert (tmp_path / "toy/toy.gz").read_bytes() == CONTENT
    assert server.requests == 1


@pytest.mark.parametrize(
    ("mode", "cause"), [("wrong", "checksum"), ("cut off", "failed|checksum"), ("gone", "failed")]
)
def test_a_bad_download_leaves_nothing_and_says_what_to_put_where(server, tmp_path, mode, cause):
    server.mode = mode
    with pytest.raises(InputError, match=cause) as raised:
        catalogue.locate("toy", tmp_path)
    assert f"/toy.gz at {tmp_path / 'toy/toy.gz'}" in str(raised.value)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    server.mode = "right"
    assert (catalogue.locate("toy", tmp_path) / "toy.gz").is_file()


def test_without_a_network_the_message_says_what_to_put_where(server, tmp_path, monkeypatch):
    def unreachable(*args, **kwargs):
        raise OSError(101, "Network is unreachable")

    monkeypatch.setattr("socket.socket.connect", unreachable)
    with pytest.raises(InputError, match=r"download failed.*Put .*toy\.gz.*`data_dir`"):
        catalogue.locate("toy", tmp_path)


def test_a_file_with_no_address_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("RLL_JAX_DATA_DIR", str(tmp_path))
    path = tmp_path / "un-general-debates.csv.xz"
    with pytest.raises(InputError) as raised:
        catalogue.locate("un_debates")
    assert str(path) in str(raised.value)
    path.touch()
    assert catalogue.locate("un_debates") == path
