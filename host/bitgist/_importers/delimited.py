"""Delimited text as a table: its separator, its header and its rows."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from statistics import multimode

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, known_unit, split_unit
from bitgist._importers.clock import is_clock
from bitgist._importers.columns import DECIMAL_POINT, PLAIN, is_empty, is_number, role_of_name
from bitgist._importers.printed import printed_table
from bitgist._importers.sources import NoDataError, UnreadError
from bitgist._importers.table import ReadOptions, Rows, Table, finite
from bitgist._importers.text import Lines
from bitgist._words import counted, note
from bitgist_shared import limits

BLANK = re.compile(r"""[\s,;|"]*$""")

_SPACES, _MIXED, _SINGLE = " ", "mixed", "\x1e"  # runs of spaces; of any separator; one column
_SEPARATORS = ("\t", ";", ",", "|", _SPACES, _MIXED)
_RARE = re.compile(r"(?<=\d) ?([:/~*&^!@_\\\x1f]) ?(?=-?\d)")
_TOP_LINES, _SAMPLE_LINES, _SAMPLE_CHARACTERS = 4000, 24, 20_000  # that show the layout
_QUOTED_LINES = 8  # that one quoted cell may run over
_WORDY = re.compile(r".*[^\W\d_]")
_FIGURE = re.compile(r"\W*\d[\W\d]*")
_FRACTIONS = re.compile(r"(?:[-0-9,]++\.[-0-9.,]++\n?)++")
_FLOAT = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|nan|inf)")
_DIGIT = re.compile(r" *-?\d")
_COMMENT = re.compile(r"\s*(?!#N/A|#[A-Z/0]+[!?])(#|%|//)+\s*")
_NO_ROW = re.compile(f"{BLANK.pattern}|{_COMMENT.pattern}")
# Over each column, the date of its first row and its rate, as Empatica's wristbands write them.
_START_AND_RATE = re.compile(r"(1\d{9}\.0+)(, ?\1)*\n(\d{1,4}\.0+)(, ?\3)*")
_STATED_RATE = re.compile(
    r"(?i)(?:sampl\w*[ _]?(?:rate|freq\w*)|\brate|\bfs|\bodr)\W*(?:hz\W*)?(\d+(?:[.,]\d{1,2})?)"
    r" ?(k)?(?:hz\b|[\s,;\"]*$)"
)


def text_table(read: Callable[[], Iterator[Lines]], options: ReadOptions) -> Table:
    """The table in a file's lines. `read` starts from the top each time that it is called."""
    if (start := next(read(), None)) is None:
        raise UnreadError("is empty; export it again")
    if start.last and not (options.vectors or options.windows):
        start = _folded(start, len(options.columns))
    if found := _START_AND_RATE.fullmatch("\n".join(start.texts[:2])):
        start.texts[:2] = "", f"# sample rate {float(found[3]):g} Hz"
    body = "\n".join(start.texts[1:_TOP_LINES])
    if _FRACTIONS.fullmatch(body) and DECIMAL_POINT.search(body):
        # Their digits cannot matter, and without them a folder's files share one layout.
        top = [start.texts[0], *(re.sub(r"-?\d+", "1", line) for line in start.texts[1:5])]
    elif table := printed_table(start, read):
        return table
    else:
        top = [line or "" for line in _rejoined(start.texts[:_TOP_LINES])]
    layout = _layout_of(tuple(top), options.decimal)
    if layout.remarks:
        note(f"skipped {counted(layout.remarks, 'line')} above the table")
    at, stamped = layout.start, bool(start.stamps)
    head = layout.rows(Lines(1 + at, start.texts[at:], start.stamps[at:]), stamped)

    def blocks() -> Iterator[Rows]:
        yield head
        for lines in () if start.last else islice(read(), 1, None):
            yield layout.rows(lines, stamped)

    openers = [layout.header, *layout.above[-1:]]
    stated = _STATED_RATE.search(" hz \n".join(layout.above[:100]))
    rate = float(stated[1].replace(",", ".")) * (1000 if stated[2] else 1) if stated else 0
    return Table(layout.headings + [""] * stamped, blocks, rate or None, "", stamped, openers)


def _folded(lines: Lines, width: int) -> Lines:
    """The lines with a row for each sample, if they are one long line of numbers."""
    filled = [*islice(filter(str.strip, lines.texts), 2)]
    cells = _split(filled[0], _MIXED) if len(filled) == 1 else []
    if len(cells) <= 4 * limits.CHANNELS or not all(map(_FLOAT.fullmatch, cells)):
        return lines
    values = np.array(cells[:4096], float)
    steps = {lag: values[lag:] - values[:-lag] for lag in range(1, limits.CHANNELS + 1)}
    timed = (lag for lag in steps if any(np.all(steps[lag][at::lag] > 0) for at in range(lag)))
    smooth = np.abs(steps[1]).mean() <= 2 * min(np.abs(own).mean() for own in steps.values())
    if not (width := width or next(timed, int(smooth))):
        raise BitgistError("is one line of numbers; name those of a sample with --columns")
    note(f"is one line, read as {counted(width, 'value')} a sample (see --columns, --vectors)")
    rows = ["\t".join(cells[at : at + width]) for at in range(0, len(cells) - width + 1, width)]
    return Lines(1, rows, [], last=True)


def _rejoined(texts: list[str]) -> list[str | None]:
    """Lines, with those that a quoted cell runs over made one."""
    joined: list[str | None] = [*texts]
    odd = [at for at, line in enumerate(texts) if '"' in line and line.count('"') % 2]
    for first, last in zip(odd[::2], odd[1::2], strict=False):
        opens = texts[first].rpartition('"')[0].replace('""', "")[-1:] in ",;\t "
        if opens and last - first < _QUOTED_LINES:
            joined[first : last + 1] = " ".join(texts[first : last + 1]), *[None] * (last - first)
    return joined


def _split(line: str, separator: str) -> list[str]:
    if separator != ";":
        line = line.rstrip(";")  # some loggers end every line with one
    if separator == _MIXED:
        return re.split(r"[\s,;|]+", line.strip(" \t,;|"))
    if '"' not in line:
        return line.split(None if separator == _SPACES else separator)
    try:
        line = line.strip().replace("\t", " ") if separator == _SPACES else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


@lru_cache(maxsize=1024)  # the same cells are weighed for each question about the layout
def _is_value(cell: str) -> bool:
    return is_number(cell) or is_clock(cell)


class _Layout:
    def __init__(self, lines: Sequence[str], decimal: str | None) -> None:
        if not (filled := [line for line in lines if not _NO_ROW.match(line)]):
            raise NoDataError("has no rows; export it again")
        # Lines from all over, last first: a preamble must not outvote the rows.
        count = max(3, min(_SAMPLE_LINES, _SAMPLE_CHARACTERS // len(filled[len(filled) // 2])))
        sample = filled[:: -max(1, len(filled) // count)]
        self.separator, self.sample = _separated(sample)
        if self.separator == "," and _commas_are_decimal(lines, self.sample, decimal):
            self.separator, self.sample = _SINGLE, _modal_rows(sample, _SINGLE)
        self.columns = [*zip(*self.sample, strict=True)]
        self.width = len(self.columns)
        self.numeric = [at for at, cells in enumerate(self.columns) if _mostly_values(cells)]
        if not self.numeric or 4 * len(self.sample) < len(sample):
            raise NoDataError("has no rows of numbers; give a table that has")
        if self.width > limits.FEATURES + 8:
            raise BitgistError(f"has over {limits.FEATURES:,} columns; give each sample a line")
        self.start = self._first_row(lines)
        self.above = [line for line in lines[: self.start] if not BLANK.match(line)]
        self.header, self.headings = self._find_header(self.above[::-1][:200])
        # NumPy reads the columns of plain numbers. Labels such as 1.10 are text all the same.
        numbers = " ".join(cell for at in self.numeric for cell in self.columns[at])
        self.has_points = bool(DECIMAL_POINT.search(numbers))
        self.plain = [
            role_of_name(heading) not in ("label", "group", "device")
            and all(map(PLAIN.fullmatch, cells))
            for heading, cells in zip(self.headings, self.columns, strict=True)
            if decimal != "comma" and "," not in numbers
        ]

    def rows(self, lines: Lines, stamped: bool) -> Rows:
        rows = self._plain_rows(lines) or self._any_rows(lines)
        if stamped:
            stamps = np.array(lines.stamps or [""] * len(lines.texts), object)
            rows.columns.append(stamps[rows.lines - lines.first])
        return rows

    def _plain_rows(self, lines: Lines) -> Rows | None:
        """The quick way, if every line is a row whose numbers can only be read in one way."""
        body = "\n".join(lines.texts)
        doubtful = ' "' in body or "" in lines.texts or ("." in body and not self.has_points)
        if doubtful or not any(self.plain):
            return None
        kinds = np.dtype([("", float if plain else object) for plain in self.plain])
        separator = None if self.separator in (_SPACES, _MIXED) else self.separator
        texts = lines.texts if separator == ";" else [line.rstrip(";") for line in lines.texts]
        with suppress(ValueError):
            rows = np.loadtxt(texts, kinds, None, separator, ndmin=1, quotechar='"')
            if len(rows) == len(texts):
                columns = (rows[name] for name in kinds.names or ())
                cells = [one if one.dtype == object else finite(one) for one in columns]
                return Rows(cells, lines.first + np.arange(len(rows)))
        return None

    def _any_rows(self, lines: Lines) -> Rows:
        cells, numbers, others = [], [], []
        names = {*map(str.strip, _split(self.header, self.separator))} - {""}
        for number, line in enumerate(_rejoined(lines.texts), lines.first):
            if line is None:
                continue
            row = _split(line, self.separator)
            row = row if "".join(row[self.width :]).strip() else row[: self.width]
            usual = len(row) == self.width and _DIGIT.match(row[self.numeric[-1]])
            # Dashes in every cell are a rule between takes, and not a row of missing values.
            if usual or (self._is_row(row) and re.search(r"[^-\W]|#", line)):
                cells += row
                numbers.append(number)
                continue
            headed = len(row) >= self.width > 1 and names & {*map(str.strip, row)}
            if headed and line.strip() != self.header.strip():
                raise BitgistError(f"has a different header on line {number}; split the file there")
            others.append((number, line))
        columns = np.array(cells, object).reshape(-1, self.width).T
        return Rows([*columns], np.array(numbers, int), others)

    def _is_row(self, cells: list[str]) -> bool:
        """Whether these cells are data, and not a header or a message."""
        if len(cells) != self.width:
            return False
        filled = [cells[at] for at in self.numeric[:32] if not is_empty(cells[at])]
        # "(1.5)" is no value that we read, but to pass over its row would hide that.
        figures = [cell for cell in filled if _is_value(cell) or _FIGURE.fullmatch(cell)]
        return 2 * len(figures) >= len(filled)

    def _first_row(self, lines: Sequence[str]) -> int:
        """The first line that is a row and is not followed at once by the header."""
        found: list[int] = []
        for at, line in enumerate(lines):
            if _NO_ROW.match(line) or len(cells := _split(line, self.separator)) != self.width:
                continue
            own = [cells[column] for column in self.numeric]
            if any(map(_is_value, own)):
                titled = _WORDY.match(own[0]) and not (_is_value(own[0]) or is_empty(own[0]))
                if self._is_row(cells) and (found or not (titled or self._is_numbering(cells))):
                    found.append(at)
            elif sum(not is_empty(cell) for cell in own) >= max(2, len(own) - 1):
                found.clear()  # what came before were details such as "Rate,50"
            if len(found) > 4:
                break
        if not found:
            raise UnreadError("has a header and no rows; export it again")
        return found[0]

    def _is_numbering(self, cells: list[str]) -> bool:
        """Whether this is a header of numbers: pandas' 0, 1, 2, or frequencies beside "label"."""
        if "label" in (cells[0].strip().lower(), cells[-1].strip().lower()):
            return True
        indexed = not cells[0].strip()
        numbers = [cell.strip() for cell in cells[indexed:] if not _WORDY.match(cell)]
        if not numbers or numbers != [*map(str, range(len(numbers)))]:
            return False
        # Among rows of whole numbers, a short 0, 1, 2 is as likely to be one of them.
        fractional = all("." in cell for cell in self.sample[0][-len(numbers) :])
        return indexed or len(numbers) > (1 if fractional else 7)

    def _find_header(self, above: list[str]) -> tuple[str, list[str]]:
        """The header's line, and the headings with their units. The nearest line comes first."""
        fitted = ((line, cells) for line in above if (cells := self._fitted(line)))
        lines = [one for one in fitted if self._is_numbering(one[1]) or not self._is_row(one[1])]
        has_units = len(lines) > 1 and _are_units(lines[0][1])
        units = lines.pop(0)[1] if has_units else [""] * self.width
        # A line that names axes is the header, whatever messages stand between it and the rows.
        best = next((at for at, (_, cells) in enumerate(lines) if _axes(cells) > 1), 0)
        line, names = lines[best] if lines else ("", units)
        for misfit in above[:3] if _axes(names) < 2 else ():
            commas = self.separator == _SPACES and "," in misfit
            cells = _split(misfit, "," if commas else self.separator)
            if _axes(cells) > 1 and not _COMMENT.match(misfit) and len(cells) != self.width:
                raise BitgistError(
                    f"has {len(cells)} headings ({misfit[:60]}) over rows of {self.width} cells; "
                    "mend the header, or if numbers have commas in them, export it with semicolons"
                )
        repeats = any(name and names.count(name) > 1 for name in names[:256])
        if grouped := repeats and len(lines) > best + 1:
            names = _under(lines[best + 1][1], names)
        self.remarks = len(self.above) - bool(lines) - has_units - grouped
        return line, [
            f"{name} ({unit.strip('()[]')})" if unit and not split_unit(name)[1] else name
            for name, unit in zip(names, units, strict=True)
        ]

    def _fitted(self, line: str) -> list[str] | None:
        """A line's cells, if they can be lined up with the columns."""
        bare = line[comment.end() :] if (comment := _COMMENT.match(line)) else line
        if self.separator in (_SPACES, _MIXED):
            bare = re.sub(r"(?<=\S) ([(\[])", r"\1", bare)  # "x (g)" is one heading
        others = (",", "\t", ";") if self.separator == _SPACES else (_MIXED,) if comment else ()
        filled = [bool("".join(cells).strip()) for cells in self.columns]
        for candidate in (self.separator, *others):
            cells = [cell.strip() for cell in _split(bare, candidate)]
            if len(cells) >= self.width and not any(cells[self.width :]):
                return cells[: self.width]
            if len(named := [*filter(None, cells)]) == sum(filled):
                return [named.pop(0) if has_cells else "" for has_cells in filled]
            if len(cells) == self.width - 1 > 1 and _axes(cells) and _has_row_names(self.sample):
                return ["", *cells]
        return None


_layout_of = lru_cache(maxsize=2)(_Layout)


def _modal_rows(sample: list[str], separator: str) -> list[list[str]]:
    """The cells of the lines that have values, and the commonest count of cells."""
    rows = [cells for line in sample if any(map(_is_value, cells := _split(line, separator)))]
    width = max(multimode(map(len, rows)), default=0)
    return [cells for cells in rows if len(cells) == width]


def _separated(sample: list[str]) -> tuple[str, list[list[str]]]:
    """The separator that leaves most digits in whole numbers, and the rows that it makes."""
    text, scores, rows = "".join(sample), {}, {}
    for mark in (*_SEPARATORS, *multimode(_RARE.findall(text))[:1], _SINGLE):
        rows[mark] = _modal_rows(sample, mark) if mark in f"{text} {_MIXED}{_SINGLE}" else []
        if mark == _SINGLE or (rows[mark] and len(rows[mark][0]) > 1):
            values = "".join(cell for row in rows[mark] for cell in row if _is_value(cell))
            scores[mark] = sum(map(values.count, "0123456789"))
            if scores[mark] == sum(map(text.count, "0123456789")):
                break
    # Later candidates also cut labels and notes apart, so they must do clearly better.
    best = next(mark for mark, score in scores.items() if score >= 0.8 * max(scores.values()))
    return best, rows[best]


def _commas_are_decimal(lines: Sequence[str], rows: list[list[str]], decimal: str | None) -> bool:
    if any("." in cell or "," in cell for row in rows for cell in row):
        return False
    fractions = [row for row in rows if any(re.fullmatch(r"-0|0\d+", cell) for cell in row[1:])]
    if len(rows[0]) == 2 and all(row[1].isdigit() for row in rows):
        if decimal or fractions or any(row[0] == "-0" for row in rows):
            return decimal != "point"
        first = next(line for line in lines if not BLANK.match(line))
        if "," not in first and not any("," in line for line in lines[:9] if _WORDY.match(line)):
            raise BitgistError(
                f"has rows such as {','.join(rows[0])}, which may be one number or two; say which "
                "with --decimal comma (one) or --decimal point (two)"
            )
    elif 1 < len(fractions) < len(rows) and decimal != "point":
        raise BitgistError(
            f"seems to use commas both between and inside numbers ({','.join(fractions[0])[:60]}); "
            "export it with semicolons, or give --decimal point if they are all whole numbers"
        )
    return False


def _mostly_values(cells: tuple[str, ...]) -> bool:
    filled = [cell for cell in cells if not is_empty(cell)]
    return bool(filled) and 2 * sum(map(_is_value, filled)) >= len(filled)


def _has_row_names(rows: list[list[str]]) -> bool:
    """R writes no heading over its row numbers, and a date takes none apart from its time."""
    numbers = [int(row[0]) for row in rows if re.fullmatch(r"[0-9]{1,18}", row[0])]
    numbered = len(numbers) == len(rows) > 2 and numbers == sorted({*numbers}, reverse=True)
    return numbered or (is_clock(rows[0][1]) and not is_number(rows[0][0]))


def _axes(cells: list[str]) -> int:
    return sum(axis_of(split_unit(cell)[0]) is not None for cell in cells[:64])


def _are_units(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    units = [cell for cell in filled if known_unit(cell) or cell[0] + cell[-1] in ("()", "[]")]
    return bool(filled) and 2 * len(units) >= len(filled) and _axes(cells) == 0


def _under(groups: list[str], names: list[str]) -> list[str]:
    """Names with the merged heading above them, as in "Gyro" over "x", "y" and "z"."""
    joined, group = [], ""
    for above, name in zip(groups, names, strict=True):
        group = above or group
        title, unit = split_unit(group)
        full = f"{title} {name}" + (f" ({unit})" if unit else "")
        joined.append(full.strip() if name and names.count(name) > 1 else name)
    return joined
