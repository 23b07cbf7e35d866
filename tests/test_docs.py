"""Runs the examples of the README and the manual: in order, in one empty folder for each page.

A `python` block is run, and so are the `gdyn` commands of a `bash` block. A block whose first line is a comment that
names a file, as in `# my_network.py`, is saved under that name instead.
"""

import os
import re
import shlex
from pathlib import Path

import pytest

import lightning_gdyn
from lightning_gdyn import cli
from tests.cases import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
FILE = re.compile(r"# (\w+\.(?:py|yaml))\n")
COMMAND = re.compile(r"^(?:\w+=\S+ +)*(?:\S*/)?gdyn (.*)", re.MULTILINE)
LINK = re.compile(r"\]\(([\w./-]*)(?:#([\w-]+))?\)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in HEADING.findall(prose(page))}


def status(arguments):
    try:
        return cli.main(shlex.split(os.path.expandvars(arguments), comments=True))
    except SystemExit as stop:
        return stop.code


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_a_pages_examples_run(page, real, monkeypatch):
    real("Cora")
    Path("configs").symlink_to(ROOT / "configs")
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if file := FILE.match(code):
            Path(file[1]).write_text(code, encoding="utf-8")
            monkeypatch.syspath_prepend(Path.cwd())
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "bash":
            for arguments in COMMAND.findall(code.replace("\\\n", " ")):
                assert status(arguments) == 0, arguments


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_a_pages_links_lead_somewhere(page):
    for link, anchor in LINK.findall(prose(page)):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"


def test_the_contents_list_every_page():
    listed = {link for link, _ in LINK.findall(prose(ROOT / "docs/README.md"))}
    assert {page.name for page in PAGES} - listed == {"README.md"}


def test_every_public_name_is_listed():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text(encoding="utf-8")))
    assert set(lightning_gdyn.__all__) - listed == set()
