"""Downloads, from a loopback server alone."""

import errno
import gzip
import hashlib
import io
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest
from test_datasets import assert_clean, write_idx

import refvarnorm as rv
from refvarnorm import _cli
from refvarnorm.datasets import _download

IMAGES = "train-images-idx3-ubyte.gz"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Two mirrors, "first" and "second", that hold the same small data set."""
    for mirror in ("first", "second"):
        write_idx(tmp_path / mirror, name="{}-{}-idx{}-ubyte.gz", pack=gzip.compress)
    sums = {
        p.name: hashlib.md5(gzip.decompress(p.read_bytes())).hexdigest()
        for p in (tmp_path / "first").iterdir()
    }
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        mirrors = [f"http://127.0.0.1:{server.server_port}/{name}/" for name in ("first", "second")]
        monkeypatch.setattr(_download, "MIRRORS", {"mnist": mirrors})
        monkeypatch.setattr(_download, "MD5", {"mnist": sums})
        monkeypatch.setenv("REFVARNORM_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_it_downloads_once_and_mends_its_cache(server, tmp_path, capsys):
    assert_clean(rv.datasets.load("mnist"))
    assert capsys.readouterr().err.count("GET") == 4
    (tmp_path / "cache" / "mnist" / IMAGES).write_bytes(b"damaged")
    assert_clean(rv.datasets.load("mnist"))
    shown = capsys.readouterr().err
    assert shown.count("GET") == 1 and "100%" in shown


@pytest.mark.parametrize("content", [None, b"<html>Sign in</html>", gzip.compress(bytes(999), mtime=0)[:-9]])
def test_a_bad_mirror_is_passed_over_and_two_cache_nothing(server, tmp_path, content):
    def spoil(mirror):
        path = tmp_path / mirror / IMAGES
        path.unlink() if content is None else path.write_bytes(content)

    spoil("first")
    assert_clean(rv.datasets.load("mnist"))
    spoil("second")
    (tmp_path / "cache" / "mnist" / IMAGES).unlink()
    with pytest.raises(ConnectionError, match="HTTP 404" if content is None else "wrong checksum"):
        rv.datasets.load("mnist")
    assert not {path.name for path in (tmp_path / "cache" / "mnist").iterdir()} - (
        _download.MD5["mnist"].keys() - {IMAGES}
    )


def test_a_full_disk_is_not_blamed_on_the_mirror(server, tmp_path, monkeypatch):
    class Full(io.BytesIO):
        def write(self, chunk):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(pooch.downloaders, "open", lambda *args: Full(), raising=False)
    with pytest.raises(OSError, match=r"cache.mnist: No space left on device.*REFVARNORM_DATA") as caught:
        rv.datasets.load("mnist")
    assert "127.0.0.1" not in str(caught.value) and not list((tmp_path / "cache" / "mnist").iterdir())


def test_no_network(server, tmp_path, capsys):
    server.shutdown()
    server.server_close()
    assert _cli.main(["mnist", "--data", "mnist", "--out", str(tmp_path / "out")]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert all(words in line for words in ("/first/", "/second/", "--data PATH", "mnist-sample"))
    assert not (tmp_path / "out").exists()
