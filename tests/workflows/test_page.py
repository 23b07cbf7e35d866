import base64
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from lightning_gdyn.errors import GdynError
from lightning_gdyn.workflows.page import Plot, Section, Table, write_page

MARKUP = '"><b>$\\x{$ & 猫 {{ 7 * 7 }}'


@pytest.mark.filterwarnings("error")
def test_text_stays_text_wherever_it_goes():
    parts = [MARKUP, Table([MARKUP], [[MARKUP], [1.5]]), Plot(lambda axes: axes.barh([MARKUP], [1]), MARKUP)]
    write_page("page.html", MARKUP, [Section(MARKUP, parts)])
    page = Path("page.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert page.count("&#34;&gt;&lt;b&gt;$\\x{$ &amp; 猫 {{ 7 * 7 }}") == 8
    assert "<td>1.5</td>" in page
    (source,) = re.findall(r'(?:src|href)="([^"]*)"', page)
    image = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
    assert MARKUP in ElementTree.fromstring(image).itertext()


def test_numbers_are_set_to_the_right_and_words_to_the_left():
    rows = [[7, "near labels", "-1,200.5", "undefined"], [8, "2 hops", "3", "17%"]]
    write_page("page.html", "Title", [Section("Table", [Table(["id", "Reads", "Score", "Weight"], rows)])])
    to_the_right = re.findall('class="number">([^<]*)', Path("page.html").read_text(encoding="utf-8"))
    assert to_the_right == ["Score", "Weight", "-1,200.5", "undefined", "3", "17%"]


def test_a_page_that_cannot_be_written_is_refused():
    Path("file").touch()
    with pytest.raises(GdynError, match="Cannot write"):
        write_page("file/page.html", "Title", [])
