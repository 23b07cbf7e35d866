"""Downloads, from a server on the loopback address."""

import shutil
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from torch_geometric import datasets

from lightning_gdyn import OGB, Actor, Amazon, Coauthor, GdynError, Heterophilous, Planetoid, WebKB
from tests.sources.ogb_files import NODES, write_ogb


class Handler(SimpleHTTPRequestHandler):
    """Serves the working folder; while the server is `flaky`, only half of each file."""

    def copyfile(self, source, output):
        content = source.read()
        output.write(content[: len(content) // 2] if self.server.flaky else content)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.flaky, server.url = False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def files_under(folder):
    return sorted(path.name for path in Path(folder).rglob("*") if path.is_file())


def products_from(url):
    data = OGB("ogbn-products", root="sets")
    data.metadata["url"] = f"{url}/products.zip"
    return data


@pytest.fixture
def archive():
    write_ogb("staging/products", "products")
    return Path(shutil.make_archive("products", "zip", "staging"))


def test_the_addresses_are_pygs():
    pairs = {Planetoid: "Planetoid", Amazon: "Amazon", Coauthor: "Coauthor", WebKB: "WebKB", Actor: "Actor"}
    for ours, name in (pairs | {Heterophilous: "HeterophilousGraphDataset"}).items():
        assert ours.url == getattr(datasets, name).url.rstrip("/")


@pytest.mark.parametrize(
    ("source", "name", "links"),
    [
        (Planetoid, "Cora", ["site"]),
        (Amazon, "Photo", ["site"]),
        (Heterophilous, "minesweeper", ["site"]),
        (WebKB, "texas", ["site/splits", "site/new_data/texas"]),
        (Actor, "Actor", ["site/splits", "site/new_data/film"]),
    ],
)
def test_missing_files_are_downloaded_with_a_bar(server, real, monkeypatch, capsys, source, name, links):
    raw = real(name) / "raw"
    for link in map(Path, links):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(raw)
    monkeypatch.setattr(source, "url", f"{server.url}/site")
    source(name, root="sets").graph.host_features()
    assert files_under("sets") == [file for file in files_under(raw) if file != "ind.cora.x"]  # `allx` holds it too.
    assert all(path.read_bytes() == (raw / path.name).read_bytes() for path in Path("sets", name, "raw").iterdir())
    assert "B/s" in capsys.readouterr().err


def test_an_interrupted_download_leaves_nothing_and_the_next_run_succeeds(server, archive):
    server.flaky = True
    with pytest.raises(GdynError, match="could not be downloaded"):
        products_from(server.url).read()
    assert files_under("sets") == []
    server.flaky = False
    assert products_from(server.url).graph.num_nodes == NODES
    assert [path.name for path in Path("sets").iterdir()] == ["ogbn_products"]
    assert files_under("sets") == files_under("staging")


def test_ctrl_c_while_unpacking_leaves_nothing(server, archive, monkeypatch):
    def interrupt(self, folder):
        self.extract("products/raw/edge.csv.gz", folder)
        raise KeyboardInterrupt

    monkeypatch.setattr("zipfile.ZipFile.extractall", interrupt)
    with pytest.raises(KeyboardInterrupt):
        products_from(server.url).read()
    assert list(Path("sets").iterdir()) == []


def test_a_page_sent_in_place_of_the_archive_is_not_kept(server):
    Path("products.zip").write_text("<html>Please log in</html>")
    with pytest.raises(GdynError, match="damaged"):
        products_from(server.url).read()
    assert files_under("sets") == []


def test_an_archive_that_the_user_fetched_is_unpacked_and_kept(server, archive):
    Path("sets").mkdir()
    kept = archive.rename("sets/products.zip")
    assert products_from(server.url).graph.num_nodes == NODES
    assert kept.exists()


def test_a_folder_with_other_files_is_never_replaced(server, archive):
    Path("sets/ogbn_products").mkdir(parents=True)
    Path("sets/ogbn_products/notes.txt").touch()
    with pytest.raises(GdynError, match="Move it away"):
        products_from(server.url).read()
    assert files_under("sets") == ["notes.txt"]


@pytest.mark.parametrize("listening", [True, False])
def test_no_file_or_no_network_is_one_line(server, monkeypatch, refusal, listening):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(
            Planetoid, "url", server.url if listening else f"http://127.0.0.1:{closed.getsockname()[1]}"
        )
        error = refusal("fit --model LP --data Planetoid --data.name Cora --data.root sets")
    assert "ind.cora.graph is missing and could not be downloaded" in error
    assert "--data.root" in error
    assert files_under("sets") == []


def test_ranks_that_start_at_once_download_once(server, archive, monkeypatch):
    served, copy = [], Handler.copyfile
    monkeypatch.setattr(Handler, "copyfile", lambda *args: (served.append(1), time.sleep(0.2), copy(*args)))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: products_from(server.url).graph.num_nodes, range(3))) == 3 * [NODES]
    assert len(served) == 1


@pytest.mark.parametrize(
    ("source", "name", "place"),
    [
        (Planetoid, "Cora", "cora"),
        (Planetoid, "Cora", "Planetoid/CORA"),
        (Planetoid, "Cora", "Cora/Cora"),
        (Heterophilous, "minesweeper", "pyg/Heterophilous/Minesweeper"),
        (Actor, "Actor", "film"),
        (Actor, "Actor", "."),
    ],
)
def test_a_folder_that_pyg_filled_is_found(server, real, monkeypatch, source, name, place):
    monkeypatch.setattr(source, "url", server.url)
    for folder, origin in ((Path("sets", place), name), (Path("sets/another"), "texas")):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "raw").symlink_to(real(origin) / "raw")
    for root in ("sets", Path("sets", place)):
        assert source(name, root=root).graph.num_nodes == source(name).graph.num_nodes
