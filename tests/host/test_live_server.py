"""What the live page's server refuses, and the commands that the page's corrections call."""

import json
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from bitgist._commands import demo
from bitgist._commands.session import Reporter, Session
from bitgist._importers.table import ReadOptions
from bitgist._ui import server


class Site:
    def __init__(self, started):
        self.url, self.once = urlsplit(started["url"]), urlsplit(started["once"]).path

    def ask(self, path, body=None, **headers):
        """The reply to a path below the token, or to one that begins with a slash."""
        with closing(HTTPConnection(self.url.netloc, timeout=60)) as connection:
            path = path if path.startswith("/") else self.url.path + path
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request("GET" if body is None else "POST", path, body, named)
            reply = connection.getresponse()
            reply.text = reply.read().decode(errors="replace")
            return reply

    def refusal(self, command, flags):
        reply = self.ask(f"do/{command}", flags if isinstance(flags, bytes) else json.dumps(flags))
        assert reply.status == 400
        return json.loads(reply.text)["error"]


@pytest.fixture
def site(bitgist_cli):
    with closing(
        server.ui(Session(bitgist_cli.folder, None, Reporter()), ReadOptions())
    ) as serving:
        yield Site(next(serving))


@pytest.fixture
def take(bitgist_cli, tmp_path):
    demo.write(tmp_path / "tick.csv", demo.perform(["tick"] * 2, 0), False)
    return bitgist_cli("import", tmp_path / "tick.csv")["takes"][0]


def test_every_request_needs_the_token_and_this_host_and_origin(site, take, bitgist_cli):
    assert site.url.hostname == "127.0.0.1" and len(site.url.path) > 30
    removal = json.dumps({"which": [take["id"]], "remove": True})
    for path in "", "app.js", "style.css", "folder", f"takes/{take['id']}.svg":
        assert site.ask(path).status == 200
        assert site.ask(f"/{path}").status == site.ask(f"/!{site.url.path[2:]}{path}").status == 403
        assert site.ask(path, Host=f"example.org:{site.url.port}").status == 403
    assert site.ask("/events").status == site.ask("/do/takes", removal).status == 403
    for origin in "https://example.org", "null", "http://127.0.0.1:1":
        assert site.ask("do/takes", removal, Origin=origin).status == 403
    assert len(bitgist_cli("takes")["takes"]) == 1
    assert site.ask("do/takes", removal, Origin=f"http://{site.url.netloc}").status == 200
    assert not bitgist_cli("takes")["takes"]
    assert "default-src 'self'" in site.ask("").getheader("content-security-policy")


def test_the_address_that_a_browser_is_started_with_works_once(site):
    assert site.ask(site.once).getheader("location") == site.url.path
    assert site.ask(site.once).status == 403


def test_only_the_pages_own_commands_and_flags_are_run(site, take, tmp_path):
    assert "no such command" in site.refusal("flash", {})
    for flags in {"export": str(tmp_path / "out")}, {"which": "tick"}, {"span": [0, None]}, []:
        assert "not flags" in site.refusal("takes", flags)
    assert "Expecting" in site.refusal("takes", b"{")
    assert "no longer kept" in site.refusal("keep", {"moment": "0123", "label": "none"})
    assert "empty" in site.refusal("takes", {"which": ["tick"], "relabel": " "})
    assert site.ask("takes/0123.svg").status == 400


def test_uploads_are_limited_and_stay_in_their_own_folder(site, tmp_path):
    assert site.ask("do/import", b"", Content_Length=str(server.MOST_BYTES + 1)).status == 413
    for name in "../escaped.csv", str(tmp_path / "escaped.csv"), 5:
        assert "unpacked" in site.refusal("import", json.dumps([[name, 1]]).encode() + b"\n1")
    assert "unpacked" in site.refusal("import", b'[["short.csv", 9]]\n1')
    assert not (tmp_path / "escaped.csv").exists()


def test_a_cut_and_a_removal_can_be_undone(bitgist_cli, take):
    cli = bitgist_cli
    (part,) = cli("takes", "tick", "--cut", 0, 2.5)["takes"]
    assert part["rows"] == 125 and [each["id"] for each in cli("takes")["takes"]] == [part["id"]]
    assert "2.50 s long" in cli.refusal("takes", "tick", "--cut", 3, 4)
    assert "no take is named" in cli.refusal("takes", "--cut", 0, 1)
    assert cli("takes", "tick", "--cut", 0, 99)["takes"] == [part]
    cli("takes", take["id"], "--restore")
    assert [each["id"] for each in cli("takes")["takes"]] == [take["id"], part["id"]]
    assert "no take has" in cli.refusal("takes", take["id"], "--restore")


def test_the_page_is_told_how_a_dropped_file_was_read(site):
    files = {"wave/1.csv": "x,y\n" + "".join(f"{at},{at % 7}\n" for at in range(50))}
    files["wave/2.csv"] = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n"
    listing = json.dumps([[name, len(text)] for name, text in files.items()])
    reply = site.ask("do/import", "\n".join([listing, "".join(files.values())]))
    assert "Git LFS" in " ".join(json.loads(reply.text)["said"])
