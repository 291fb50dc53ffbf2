"""Finds the separator, the header and the first row of a text table."""

import csv
import re
from functools import lru_cache
from statistics import multimode

from bitgist._errors import BitgistError
from bitgist._folder.channels import axis_of, known_unit, split_unit
from bitgist._importers.clock import is_clock
from bitgist._importers.columns import is_empty, is_number
from bitgist._importers.table import NoDataError, UnreadError

Lines = tuple[str, ...]

SPACES, MIXED, SINGLE = " ", "mixed", "\x1e"  # runs of spaces; of any separator; one column
_SEPARATORS = ("\t", ";", ",", "|", SPACES, MIXED)
_RARE = re.compile(r"(?<=\d) ?([:/~*&^!@_\\\x1f]) ?(?=-?\d)")
_ANY = re.compile(r"[\s,;|]+")
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 24, 20_000
_FIGURE = re.compile(r"\W*\d[\W\d]*")
_BLANK = re.compile(r"""[\s,;|"]*""")
_COMMENT = re.compile(r"\s*(?!#N/A|#[A-Z/0]+[!?])(#|%|//)+\s*")
_NO_ROW = re.compile(f"{_BLANK.pattern}$|{_COMMENT.pattern}")
_STATED_RATE = re.compile(
    r"(?:sampl\w*[ _]?(?:rate|freq\w*)|\brate|\bfs|\bodr)\W*(?:hz\W*)?(\d+(?:[.,]\d{1,2})?) ?(k)?"
    r"(?:hz\b|[\s,;\"]*$)",
    re.IGNORECASE,
)


def is_blank(line: str) -> bool:
    return bool(_BLANK.fullmatch(line))


def split(line: str, separator: str) -> list[str]:
    if separator != ";":
        line = line.rstrip(";")  # some loggers end every line with one
    if separator == MIXED:
        return _ANY.split(line.strip(" \t,;|"))
    if separator == SINGLE:
        return [line.strip().strip('"')]
    if '"' not in line:
        return line.split(None if separator == SPACES else separator)
    try:
        line = line.strip().replace("\t", " ") if separator == SPACES else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


@lru_cache(maxsize=1024)  # the same cells are weighed for each question about the layout
def _is_value(cell: str) -> bool:
    return is_number(cell) or is_clock(cell)


class Layout:
    def __init__(self, lines: Lines, decimal: str | None) -> None:
        self.separator = _find_separator(sample := _sample(lines))
        if self.separator == "," and _commas_are_decimal(lines, sample, decimal):
            self.separator = SINGLE
        self._rows = _modal_rows(sample, self.separator)
        columns = list(zip(*self._rows, strict=True))
        self.width = len(columns)
        self.numeric = [at for at, cells in enumerate(columns) if _mostly_values(cells)]
        self._filled = [at for at, cells in enumerate(columns) if "".join(cells).strip()]
        if not self.numeric or 4 * len(self._rows) < len(sample):
            raise NoDataError("has no rows of numbers; give a table that has")
        self.start = self._first_row(lines)
        above = [line for line in lines[: self.start] if not is_blank(line)]
        self.header, self.headings, used = self._find_header(above[::-1][:200])
        self.remarks = len(above) - used  # lines above the table that are no part of its header
        stated = _STATED_RATE.search(" hz \n".join(above[:100]))
        rate = float(stated[1].replace(",", ".")) * (1000 if stated[2] else 1) if stated else 0
        self.rate_hz = rate or None

    def is_row(self, cells: list[str]) -> bool:
        """Whether cells of the right count are data, and not a header or a message."""
        filled = [cells[at] for at in self.numeric[:32] if not is_empty(cells[at])]
        # "(1.5)" is no value that we read, but to pass over its row would hide that.
        figures = [_is_value(cell) or bool(_FIGURE.fullmatch(cell)) for cell in filled]
        return 2 * sum(figures) >= len(filled)

    def _first_row(self, lines: Lines) -> int:
        """The first line that is a row and is not followed at once by the header."""
        found: list[int] = []
        for at, line in enumerate(lines):
            if _NO_ROW.match(line) or len(cells := split(line, self.separator)) != self.width:
                continue
            own = [cells[column] for column in self.numeric]
            if any(map(_is_value, own)):
                titled = _wordy(own[0]) and not (_is_value(own[0]) or is_empty(own[0]))
                if self.is_row(cells) and (found or not (titled or self._is_numbering(cells))):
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
        named = [cell.strip() for cell in cells[not cells[0].strip() :]]
        numbers = [cell for cell in named if not _wordy(cell)]
        if not numbers or numbers != [*map(str, range(len(numbers)))]:
            return False
        # Among rows of whole numbers, a short 0, 1, 2 is as likely to be one of them.
        fractional = len(numbers) > 1 and all("." in one for one in self._rows[0][-len(numbers) :])
        return fractional or len(numbers) > 7 or not cells[0].strip()

    def _find_header(self, above: list[str]) -> tuple[str, list[str], int]:
        """The header's line, the headings with their units, and the lines that these took up."""
        lines = [
            (line, cells)
            for line in above  # nearest first
            if (cells := self._fitted(line))
            if self._is_numbering(cells) or not self.is_row(cells)
        ]
        has_units = len(lines) > 1 and _are_units(lines[0][1])
        units = lines.pop(0)[1] if has_units else [""] * self.width
        # A line that names axes is the header, whatever messages stand between it and the rows.
        best = next((at for at, (_, cells) in enumerate(lines) if _axes(cells) > 1), 0)
        line, names = lines[best] if lines else ("", units)
        for misfit in above[:3] if _axes(names) < 2 else ():
            commas = self.separator == SPACES and "," in misfit
            cells = split(misfit, "," if commas else self.separator)
            if _axes(cells) > 1 and not _COMMENT.match(misfit) and len(cells) != self.width:
                raise BitgistError(
                    f"has {len(cells)} headings ({misfit[:60]}) over rows of {self.width} cells; "
                    "mend the header, or if commas both part and split the numbers, export it "
                    "with semicolons"
                )
        repeats = any(name and names.count(name) > 1 for name in names[:256])
        if grouped := repeats and len(lines) > best + 1:
            names = _under(lines[best + 1][1], names)
        headings = [
            f"{name} ({unit.strip('()[]')})" if unit and not split_unit(name)[1] else name
            for name, unit in zip(names, units, strict=True)
        ]
        return line, headings, bool(lines) + has_units + grouped

    def _fitted(self, line: str) -> list[str] | None:
        """A line's cells, if they can be lined up with the columns."""
        bare = line[comment.end() :] if (comment := _COMMENT.match(line)) else line
        if self.separator in (SPACES, MIXED):
            bare = re.sub(r"(?<=\S) ([(\[])", r"\1", bare)  # "x (g)" is one heading
        others = (",", "\t", ";") if self.separator == SPACES else (MIXED,) if comment else ()
        for candidate in (self.separator, *others):
            cells = [cell.strip() for cell in split(bare, candidate)]
            if len(cells) >= self.width and not any(cells[self.width :]):
                return cells[: self.width]
            if len(named := [*filter(None, cells)]) == len(self._filled):
                placed = dict(zip(self._filled, named, strict=True))
                return [placed.get(at, "") for at in range(self.width)]
            if len(cells) == self.width - 1 > 1 and _axes(cells) and _has_row_names(self._rows):
                return ["", *cells]
        return None


find_layout = lru_cache(maxsize=2)(Layout)


def _sample(lines: Lines) -> Lines:
    """Lines from all over the start of the file, last first: a preamble must not outvote rows."""
    filled = [line for line in lines if not _NO_ROW.match(line)]
    if not filled:
        raise NoDataError("has no rows; export it again")
    count = max(3, min(_SAMPLE_LINES, _SAMPLE_CHARACTERS // len(filled[len(filled) // 2])))
    return tuple(filled[:: -max(1, len(filled) // count)])


@lru_cache(maxsize=4)
def _modal_rows(sample: Lines, separator: str) -> list[list[str]]:
    rows = [cells for line in sample if any(map(_is_value, cells := split(line, separator)))]
    width = max(multimode(map(len, rows)), default=0)
    return [cells for cells in rows if len(cells) == width]


def _find_separator(sample: Lines) -> str:
    """The separator that leaves most digits in whole numbers, in rows of one length."""
    text, scores = "".join(sample), {}
    for mark in (*_SEPARATORS, *multimode(_RARE.findall(text))[:1], SINGLE):
        rows = _modal_rows(sample, mark) if mark in (MIXED, SINGLE) or mark in text + " " else []
        if mark == SINGLE or (rows and len(rows[0]) > 1):
            values = "".join(cell for row in rows for cell in row if _is_value(cell))
            scores[mark] = sum(map(values.count, "0123456789"))
            if scores[mark] == sum(map(text.count, "0123456789")):
                break
    # Later candidates also cut labels and notes apart, so they must do clearly better.
    return next(mark for mark, score in scores.items() if score >= 0.8 * max(scores.values()))


def _commas_are_decimal(lines: Lines, sample: Lines, decimal: str | None) -> bool:
    rows = _modal_rows(sample, ",")
    if any("." in cell or "," in cell for row in rows for cell in row):
        return False
    fractions = [row for row in rows if any(re.fullmatch(r"-0|0\d+", cell) for cell in row[1:])]
    if len(rows[0]) == 2 and all(row[1].isdigit() for row in rows):
        first = next(line for line in lines if not is_blank(line))
        titled = "," not in first and not any(line.count(",") for line in lines[:9] if _wordy(line))
        minus_zero = any(row[0] == "-0" for row in rows)
        if titled and not (decimal or fractions or minus_zero):
            raise BitgistError(
                f"has rows such as {','.join(rows[0])}, which may be one number or two; say which "
                "with --decimal comma (one) or --decimal point (two)"
            )
        return decimal == "comma" or (not decimal and bool(fractions or minus_zero))
    if len(fractions) > 1 and len(fractions) < len(rows) and decimal != "point":
        raise BitgistError(
            f"seems to use commas both between and inside numbers ({','.join(fractions[0])[:60]}); "
            "export it with semicolons, or give --decimal point if they are all whole numbers"
        )
    return False


def _wordy(line: str) -> bool:
    return any(map(str.isalpha, line))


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
