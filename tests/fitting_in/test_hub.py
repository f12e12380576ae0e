"""`hub`, against a server on this machine."""

import functools
import hashlib
import http.server
import shutil
import threading
import zipfile
from urllib.error import HTTPError

import pytest
import torch

from gradsmith import hub


class Handler(http.server.SimpleHTTPRequestHandler):
    def send_header(self, keyword, value):
        is_cut = keyword == "Content-Length" and "cut" in self.path
        super().send_header(keyword, int(value) + 10 if is_cut else value)

    def log_message(self, *args):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    (served := tmp_path / "served").mkdir()
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(hub, "_ARCHIVE_URL", url + "/{owner}-{name}-{ref}.zip")
        yield served, url
        server.shutdown()


def test_weights_are_checked_and_fetched_once(site, tmp_path):
    served, url = site
    torch.save({"w": torch.arange(3)}, served / "w.pth")
    name = f"w-{hashlib.sha256((served / 'w.pth').read_bytes()).hexdigest()[:8]}.pth"
    (served / "w.pth").rename(served / name)
    assert hub.load_state_dict_from_url(f"{url}/{name}", check_hash=True)["w"].tolist() == [0, 1, 2]
    (served / name).unlink()
    assert hub.load_state_dict_from_url(f"{url}/{name}?again")["w"].tolist() == [0, 1, 2]
    assert [path.name for path in (tmp_path / "home/hub/checkpoints").iterdir()] == [name]


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("w-0000.pth", RuntimeError, "invalid hash"),
        ("cut.pth", RuntimeError, "ended after"),
        ("no.pth", HTTPError, "404"),
    ],
)
def test_a_failed_download_leaves_nothing(site, tmp_path, name, error, words):
    for each in ("w-0000.pth", "cut.pth"):
        (site[0] / each).write_bytes(b"data")
    with pytest.raises(error, match=words):
        hub.load_state_dict_from_url(f"{site[1]}/{name}", check_hash=True)
    assert not list((tmp_path / "home/hub/checkpoints").iterdir())


def test_an_old_checkpoint_opens_from_inside_a_zip_file(site):
    with zipfile.ZipFile(site[0] / "old.zip", "w") as archive, archive.open("old.pth", "w") as member:
        torch.save(torch.ones(2), site[0] / "old.pth", _use_new_zipfile_serialization=False)
        member.write((site[0] / "old.pth").read_bytes())
    assert hub.load_state_dict_from_url(f"{site[1]}/old.zip").tolist() == [1, 1]


def test_a_repository_runs_only_once_it_is_trusted(site, tmp_path, monkeypatch):
    (repository := tmp_path / "source" / "top").mkdir(parents=True)
    (repository / "hub_neighbour.py").write_text("BASE = 40")
    (repository / "hubconf.py").write_text(
        "import hub_neighbour\ndef add(n):\n 'Adds.'\n return hub_neighbour.BASE + n"
    )
    shutil.make_archive(site[0] / "some-one-master", "zip", repository.parent)
    monkeypatch.setattr("builtins.input", lambda question: "")
    with pytest.raises(RuntimeError, match="not trusted"):
        hub.load("some/one", "add", 1)
    assert hub.load("some/one", "add", 1, trust_repo=True) == 41 == hub.load(repository, "add", n=1, source="local")
    (site[0] / "some-one-master.zip").unlink()
    assert (hub.list("some/one"), hub.help("some/one:master", "add")) == (["add"], "Adds.")
    with pytest.raises(RuntimeError, match="it has add"):
        hub.load("some/one", "sub")
    with pytest.raises(ValueError, match="owner/name"):
        hub.load("../one", "add")
