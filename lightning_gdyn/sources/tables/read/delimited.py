"""CSV and its kin, as columns of text."""

import csv
import re
from collections import Counter
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from charset_normalizer.utils import identify_sig_or_bom

from lightning_gdyn.errors import GdynError, require
from lightning_gdyn.sources.tables.cells.sheet import Column, Sheet, blanked, counted, shown
from lightning_gdyn.sources.tables.read.ragged import with_even_rows, without_attributes

DELIMITERS = "\t;,|"
HEAD_LINES = 200
BLOCK_BYTES = 1 << 24
# `#python` may be an id, so a comment needs a space.
COMMENT = re.compile(r"\s*(#+|%+)(\s|$)|```|%%|sep=.$")
# A line, or several if a quoted cell spans them.
RECORD = re.compile(r'(?:(?<![^\t;,|\r\n])"(?:[^"]|"")*+"(?![^\t;,|\r\n])|[^\r\n"]+|")*+(?:\r\n?|\n|\Z)')
NUMBER_LIST = re.compile(r"\d+(,\d+){2,}")
DECIMAL_COMMA = re.compile(r"[-+]?(0,\d+|[\d.]+,(\d\d?|\d{4,}))")


def decode(content: bytearray, title: str, encoding: str) -> str:
    """A byte-order mark says its file's encoding, so the two files may differ."""
    encoding = (identify_sig_or_bom(bytes(content[:8]))[0] or encoding).replace("_", "-")
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except LookupError as error:
        raise GdynError(f"There is no encoding {encoding}. Try utf-8, cp1252 or utf-16.") from error
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise GdynError(
            f"{title}, row {row}: the byte 0x{content[error.start]:02x} is not {encoding}. "
            "Save the file as UTF-8, or name its encoding, as in --encoding cp1252."
        ) from error


def read_delimited(text: str, title: str, delimiter: str, of_nodes: bool = False, legacy: bool = False) -> Sheet:
    """Every row from the first that is as wide as most, with the spaces round each cell removed.

    In a table `of_nodes`, a line may also hold an id and any number of labels. The `legacy` reading
    knows neither that, nor the layouts of R and NetworkX.
    """
    lines, body = _head(text)
    require(body, f"{title} is empty. Export it again.")
    if not of_nodes and not legacy and (unpacked := without_attributes(text, [*body.values()])):
        return read_delimited(unpacked, title, " ")
    head = {number: _cells(line, delimiter) for number, line in body.items()}
    width = _usual_width(list(head.values()))[0]
    if (
        of_nodes
        and not legacy
        and (evened := with_even_rows(text, [*body.values()], [*map(len, head.values())], delimiter, width))
    ):
        return read_delimited(evened[0], title, evened[1])
    first = next(iter(head))
    if not legacy and _names_all_but_the_rows(body[first], head[first], width):
        offset = sum(map(len, lines[:first]))
        return read_delimited(f'{text[:offset]}""{delimiter}{text[offset:]}', title, delimiter, of_nodes)
    # A header may lack the separators that end every row, or have some of its own.
    used = max(_used(cells) for cells in head.values() if len(cells) == width)
    start = next(number for number, cells in head.items() if len(cells) == width or _used(cells) == used)
    offset = sum(map(len, lines[:start]))
    if len(head[start]) != width:
        ending = delimiter * (width - used) + "\n"
        text, offset = lines[start].rstrip(f"{delimiter} \r\n") + ending + text[offset + len(lines[start]) :], 0
    text = text[offset:]
    if delimiter == " " and any("  " in f" {line.rstrip(chr(10) + chr(13))} " for line in body.values()):
        text = re.sub(r"(?m)^ +| +(?=[ \r\n]|\Z)", "", text)

    sheet = _parse(text, title, delimiter, width, start)
    if above := [line.strip() for line in lines[:start] if line.strip()]:
        sheet.notes.append(f"{title}: skipped {counted(len(above), 'row')} above the table, from {shown(above[0])}.")
        sheet.heading = above[0]
        if above[-1].startswith("# ") and len(cells := _cells(above[-1].lstrip("# "), delimiter)) == width:
            sheet.comment = [cell.strip() for cell in cells]
    sheet.above = {number + 1: cells[0].strip() for number, cells in head.items() if number < start}
    columns = zip(*(cells for cells in head.values() if len(cells) == width), strict=True)
    if any(map(_has_decimal_commas, columns)):
        sheet.decimal = ","
    return sheet


def _head(text: str) -> tuple[list[str], dict[int, str]]:
    """The first lines; and by their numbers, those that are neither empty nor comments."""
    lines = [record[0] for record in islice(RECORD.finditer(text, 0, BLOCK_BYTES), HEAD_LINES)]
    return lines, {at: line for at, line in enumerate(lines) if line.strip() and not COMMENT.match(line.rstrip())}


def _names_all_but_the_rows(line: str, cells: list[str], width: int) -> bool:
    """R's `write.table` quotes the columns' names, and gives none to the column of row names."""
    return (
        len(cells) == width - 1 > 1 and line.count('"') == 2 * len(cells) and all(cell[:1].isalpha() for cell in cells)
    )


def _has_decimal_commas(cells: tuple[str, ...]) -> bool:
    """A list of tags such as 3,14 does not show the decimal mark, if longer lists stand beside it."""
    cells = tuple(cell.strip() for cell in cells)
    return any(map(DECIMAL_COMMA.fullmatch, cells)) and not any(map(NUMBER_LIST.fullmatch, cells))


def _cells(line: str, delimiter: str) -> list[str]:
    line = re.sub(r"[\r\n]", "", line.strip() if delimiter == " " else line)
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))


def _used(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """The commonest number of cells, one only if no row has more; and how many rows have it."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return widths.most_common(1)[0] if widths else (1, 0)


def guess_delimiter(text: str) -> str:
    """The one that cuts most lines alike. Names hold spaces, so a space must do twice as well."""
    lines = _head(text)[1].values()

    def agreement(delimiter: str) -> float:
        return _usual_width([_cells(line, delimiter) for line in lines])[1] / (2 if delimiter == " " else 1)

    return max(f"{DELIMITERS} ", key=agreement)


def _parse(text: str, title: str, delimiter: str, width: int, above: int) -> Sheet:
    ragged: list[pyarrow.csv.InvalidRow] = []
    passed: list[int] = []
    comments: list[int] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if COMMENT.match(row.text):
            comments.append(above + row.number)
        elif row.text.strip(f"{delimiter} \t\x1a"):
            ragged.append(row)
            return "error"
        passed.append(row.number - 1)
        return "skip"

    names = [str(column) for column in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text.encode()),
            # Only a single thread knows the rows' numbers.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        require(ragged, f"{title} has a quote that is never closed, or a row of over 16 MB. Close the quote.")
        row = ragged[0]
        raise GdynError(
            f"{title}, row {above + row.number}: {shown(row.text)} has {counted(row.actual_columns, 'cell')}, and "
            f"other rows have {width}. Give each row every {delimiter!r}, and put quotes round a cell that holds one."
        ) from error
    rows = np.delete(np.arange(above + 1, above + 1 + len(table) + len(passed), dtype=np.int32), passed)
    spaced_quotes = f'{delimiter} "' in text
    sheet = Sheet(title, [_trimmed(column, spaced_quotes) for column in table.columns], [], rows)
    _check_quotes(sheet, table.columns, text.count('"'))
    wide_comments = pc.starts_with(table[0], "# ").to_numpy()
    if comments := [*comments, *sheet.rows[wide_comments]]:
        sheet.notes.append(f"{title}, row {min(comments)}: skipped {counted(len(comments), 'comment')}.")
    sheet.keep(~wide_comments)
    sheet.drop_empty_rows()
    return sheet


def _check_quotes(sheet: Sheet, columns: list[Column], quotes: int) -> None:
    """A stray quote makes one cell of the rows after it."""
    broken = [pc.index(pc.match_substring(column, "\n"), True).as_py() for column in columns if quotes]
    if (row := min((row for row in broken if row >= 0), default=None)) is not None:
        if quotes % 2:
            sheet.refuse(row, "a quote opens and is never closed, so it swallows later rows. Close it.")
        sheet.notes.append(f"{sheet.at(row)}: a cell in quotes spans several lines, which count as one row.")


def _trimmed(column: Column, spaced_quotes: bool) -> Column:
    if spaced_quotes:
        column = pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1")
    return blanked(pc.utf8_trim(column, " \t\r\n\0\xa0\u3000\ufeff"))
