"""Labels and groups from where files lie, what they are called, and what a table says of them.

There is one rule. Every place that could hold the label is a candidate, and the first that makes
sensible classes is taken. A tie, or a class for every file, is left for the user to settle.
"""

import math
import re
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from bitgist._errors import BitgistError
from bitgist._folder.channels import words
from bitgist._importers.columns import one_spelling, role_of_name, texts
from bitgist._importers.sources import Source
from bitgist._importers.table import ReadOptions

_CLASSES, _ONE, _EACH = "classes", "one class", "a class for every file"
_PEOPLE, _NOTHING = "people or sessions", "no names"
_FEW, _DOZEN, _MANY = 4, 12, 64  # files

_TOKEN = r"(?i)(?<![a-z\d])(?:{})(?![a-z\d])"
_WHO = "subject|user|participant|volunteer"
_ANYONE = f"{_WHO}|subj?|person|speaker|spk|actor|patient|proband|tester|player|worker|student"
_NUMBERED_PERSON = rf"(?:{_ANYONE})[ _-]?(?:\d+|[a-z])|[psu]\d+"
_PERSON = re.compile(_TOKEN.format(rf"{_NUMBERED_PERSON}|^(?:{_WHO})[ _-][a-z]+$"))
_SESSION = re.compile(_TOKEN.format(r"(?:session|sess?|day|fold)[ _-]?\d+"))
_ID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=[a-f]*\d)[\da-f]{8,}|\d{6,}|\d{8}t\d{4,}z?"
_DATE = r"(?:\d{4}[-_]\d\d[-_]\d\d|\d\d[-_]\d\d[-_]\d{4})(?:(?:[ _t-]| at )\d\d?(?:[-_:]\d+)*z?)?"
_TIME = r"\d\d[-:]\d\d[-:]\d\d"
_COPY = r"\(\d+\)|(?<= )copy|nohash_\d+"
_STAMP = re.compile(_TOKEN.format(f"{_ID}|{_DATE}|{_TIME}|{_COPY}") + r"|\d{10,}")
_COUNTING = "take|trial|rep|sample|(?:new )?rec(?:ording)?|clip|file|log|data|test|audio|sound"
_COUNTER = re.compile(_TOKEN.format(rf"(?:{_COUNTING})[ _-]?\d+|(?<=[_-])[tr]\d+$"))
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,9})((?:[ _-]\D*)?)")
_CODE = re.compile(r"(?i)[a-z]|class|label|gesture|activity|exercise|digit")  # as in class_01
_GENERIC = re.compile(
    f"({_COUNTING}|dataset|set|raw|processed|wav|csv|json|export|output|download|master|main|tmp"
    "|train|training|testing|gesture|meta|metadata|doc|info|config|result|summary|model)s?"
)
_WORD = re.compile(r"[^\W\d_]{2}")
_SPEAKER = re.compile(r"(.+)_nohash_\d+")  # as Speech Commands names its clips


class Candidate(NamedTuple):
    key: str  # what --label-from calls it
    values: list[str]  # one for each file
    verdict: str

    @property
    def examples(self) -> str:
        distinct = [value[:24] for value in dict.fromkeys(self.values) if value]
        return ", ".join(distinct[:3]) + ", ..." * (len(distinct) > 3)

    def described(self, use: str) -> dict[str, object]:
        about = {"from": self.key, "use": use, "makes": self.verdict}
        return about | {"count": len({*self.values} - {""}), "examples": self.examples}

    def differs(self, other: "Candidate") -> bool:
        """Whether the two sort the files differently, whatever they call the classes."""
        pairs = {*zip(self.values, other.values, strict=True)}
        return len(pairs) > min(len({*self.values}), len({*other.values}))


def is_generic(name: str) -> bool:
    """Whether a name, such as `raw_data`, could be that of any file or folder."""
    return all(word.isdigit() or _GENERIC.fullmatch(word) for word in words(name))


def label_sources(sources: list[Source], options: ReadOptions) -> None:
    """Give each file its label and group. Files in subfolders are judged apart from the others."""
    deep, flat = ([one for one in sources if bool(one.folders) == own] for own in (True, False))
    pools = [(files, _candidates(files, options)) for files in (deep, flat) if files]
    keys = dict.fromkeys(one.key for _, found in pools for one in found)
    for key, others in ((options.label_from, ["column", "track"]), (options.group_from, ["none"])):
        if key and key not in (*keys, *others):
            raise BitgistError(f"no candidate is called {key!r}; give one of {', '.join(keys)}")
    for files, found in pools:
        _settle(files, found, options)


def _settle(files: list[Source], found: list[Candidate], options: ReadOptions) -> None:
    by_key = {one.key: one for one in found}
    label, tied = _best(files, found)
    passed_over, doubt, remark = [], "", ""
    rivals = [one for one in found if one.verdict == _CLASSES and one.key != "file"]
    rivals = [one for one in rivals if one.differs(label) and _WORD.search(one.examples)]
    if picked := by_key.get(options.label_from):
        passed_over, label, tied = tied or [label], picked, []
    elif tied:
        doubt = f"may be labelled in several ways; pick one with --label-from {_listed(tied)}"
    elif label.verdict == _EACH:
        others = _listed([*rivals, label])
        doubt = f"would be a class of its own, like the rest; give --label or --label-from {others}"
    elif (rivals or label.verdict != _CLASSES) and len(files) > 1:
        others = _listed(rivals or [by_key["file" if label.key == "folder" else "folder"]])
        remark = f"labelled by {_listed([label])}; for another reading, give --label-from {others}"
    elif len({*label.values}) == len(files) > 1 and label.values[0][-1:].isdigit():
        remark = f"each file is a class ({label.examples}); --label makes them one"
    key = options.group_from
    group = by_key.get(key) if key else _group(files, label, found, passed_over)
    if options.show_labels:
        uses = {group.key if group else "": "group", label.key: "" if tied else "label"}
        options.show_labels([one.described(uses.get(one.key, "")) for one in found])
    for at, source in enumerate(files):
        source.label = label.values[at].replace("_background_noise_", "noise")
        source.origin, source.doubt, source.remark = label.key, doubt, remark
        speaker = not options.group_from and _SPEAKER.fullmatch(source.stem)
        source.group = speaker[1] if speaker else group.values[at] if group else ""


def _listed(found: list[Candidate]) -> str:
    return " or ".join(f"{one.key} ({one.examples})" for one in found[:4])


def _best(files: list[Source], found: list[Candidate]) -> tuple[Candidate, list[Candidate]]:
    """The candidate that labels the files, and all that are as good, if there are several."""
    by_key = {one.key: one for one in found}
    folder, name, file = by_key["folder"], by_key["name"], by_key["file"]
    fields = [one for one in found if re.fullmatch(r"name\d+", one.key)]
    whole = [one for one in found if one not in fields and one is not file]
    sensible = [one for one in whole if one.verdict == _CLASSES]
    plain, deep = name.values == file.values, bool(files[0].folders)
    if not sensible:
        lone = len(files) == 1 and not deep and re.search(r"\D", files[0].title)
        ones = [one for one in whole if one.verdict == _ONE and (one is not folder or not lone)]
        sensible = ones[:1] or [folder if deep and folder.verdict != _NOTHING else file]
        sensible = [folder] if deep and len(files) == 1 else sensible
    best, tied = sensible[0], []
    if best.key in files[0].facts:
        kind = _standing(best)
        tied = [one for one in sensible if one.key in files[0].facts and _standing(one) == kind]
    elif deep and folder.verdict == _ONE and best is not folder:
        # One folder may be a label whose files are named after people, or only a wrapping.
        best, tied = (folder, []) if best is name else (best, [*sensible, folder])
    elif not deep and best is name and folder.verdict == _CLASSES and not plain:
        best = folder
    elif not deep and best is name and folder.verdict == _CLASSES and not files[0].named:
        tied = [name, folder]
    elif best in (name, file) and not (plain and len(files) <= _DOZEN):
        tied = [*filter(lambda one: _crosses(one, name), fields), name]
    return best, tied if any(one.differs(best) for one in tied) else []


def _standing(column: Candidate) -> tuple[bool, bool]:
    """A table's column ranks by whether its heading says label, and then by having words."""
    return role_of_name(column.key) != "label", all(map(str.isdigit, filter(None, column.values)))


def _crosses(field: Candidate, name: Candidate) -> bool:
    """Whether nearly every value of a part of the name comes with every rest, as in anna_wave."""
    pairs = zip(field.values, name.values, strict=True)
    rests, count = {whole.replace(own, "", 1) for own, whole in pairs}, len({*field.values})
    return min(count, len(rests)) > 1 and len({*name.values}) > 0.75 * count * len(rests)


def _group(
    files: list[Source], label: Candidate, found: list[Candidate], passed_over: list[Candidate]
) -> Candidate | None:
    """The people or sessions, or else what the user would not have as the label."""
    people = sorted((o for o in found if o.verdict == _PEOPLE), key=lambda o: o.key != "person")
    for one in (*people, *(one for one in passed_over if one.key != "name")):
        # Beside a label from elsewhere, the s1 in a file's name may as well be a sample.
        brief = re.fullmatch(r"\w\d+", one.values[0]) and one.values[0] in files[0].title
        if len({*one.values}) < 2 or (brief and one.key == "person" and label.key == "folder"):
            continue
        if label.verdict != _CLASSES:  # the label will come from inside the files
            return one if one is not label and one.differs(label) else None
        # A label that one group has alone could never be tested.
        spread = Counter(own for own, _ in {*zip(label.values, one.values, strict=True)})
        pairs = zip(label.values, one.values, strict=True)
        if any(values := [value if spread[own] > 1 else "" for own, value in pairs]):
            return one._replace(values=values)
    return None


def _candidates(files: list[Source], options: ReadOptions) -> list[Candidate]:
    titles, whole = [one.title for one in files], [one.title or one.parent for one in files]
    bare = without_numbers(titles, options.label_from.startswith("name"))
    found, by_people = [], all(map(_PERSON.fullmatch, titles))
    for at in range(max(len(one.folders) for one in files)):
        level = [one.folders[min(at, len(one.folders) - 1)] for one in files]
        found.append(_folder(f"folder{at + 1 if at else ''}", level, by_people))
    parent = _folder("parent" if found else "folder", [one.parent for one in files], False)
    found.append(_judged("name", whole, bare, by_file=True))
    found += [_judged(f"name{at}", own, own, True) for at, own in enumerate(_fields(bare), 1)]
    said, columns = [], []  # those that a table calls labels come first
    for key in dict.fromkeys(key for one in files for key in one.facts):
        cells = texts(np.array([one.facts.get(key, "") for one in files], object))
        values, role = one_spelling(cells, {}).tolist(), role_of_name(key)
        if role == "label" and any(values):
            said.append(Candidate(key, values, _CLASSES))
        elif role == "group" or key.lower() in ("speaker", "fold", "session"):
            columns.append(Candidate(key, values, _PEOPLE))
        else:
            columns.append(_judged(key, values, values, by_file=True))
    found = [*sorted(said, key=_standing), *found, parent, *sorted(columns, key=_standing)]
    for key, form in (("person", _PERSON), ("session", _SESSION)):
        matches = (filter(None, map(form.search, (o.parent, *o.folders, o.title))) for o in files)
        if _most(values := [next((match[0] for match in own), "") for own in matches]):
            found.append(Candidate(key, values, _PEOPLE))
    return [*found, _judged("file", whole, whole, by_file=True, generic=False)]


def _folder(key: str, level: list[str], by_people: bool) -> Candidate:
    """A level of folders. Their numbers go if each holds one recording, or one for each person."""
    bare = _without(level, _PERSON, _SESSION, _STAMP)
    if by_people or len({*level}) == len(level):
        shorter = without_numbers(level)
        bare = shorter if 1 < len({*shorter}) < len({*bare}) and all(shorter) else bare
    found = _judged(key, level, bare)
    return found._replace(verdict=_PEOPLE) if not _most(bare) else found


def _judged(
    key: str, raw: list[str], bare: list[str], by_file: bool = False, generic: bool = True
) -> Candidate:
    """What classes these values make. `bare` is `raw` without people, stamps and numbers."""
    values = [new or old for new, old in zip(bare, raw, strict=True)]
    distinct = {*bare} - {""}
    numbers = [int(one) for value in distinct for one in re.findall(r"\d{1,9}", value)]
    numbered = by_file and 2 * len(numbers) > len(distinct) and math.gcd(*numbers) <= 2
    commonest, count = max(Counter(bare).items(), key=lambda pair: pair[1], default=("", 0))
    alone = len(distinct) == 1 and any(map(_GENERIC.fullmatch, words(commonest)[-1:]))
    wrapping = alone or (count > 0.8 * len(bare) and commonest.isalpha() and is_generic(commonest))
    unnamed = wrapping or all(is_generic(one) and not one.isdigit() for one in distinct)
    if not _most(bare) or (generic and unnamed and not (by_file and len(distinct) > 1)):
        return Candidate(key, values, _NOTHING)
    if len(distinct) > max(_FEW if numbered else _MANY, 0.6 * len(bare)):
        return Candidate(key, values, _EACH)
    return Candidate(key, values, _CLASSES if len(distinct) > 1 else _ONE)


def _most(values: list[str]) -> bool:
    return 2 * sum(map(bool, values)) > len(values)


def _without(names: list[str], *forms: re.Pattern[str]) -> list[str]:
    """The names without each kind of word that nearly all of them have."""
    for form in forms:
        if form is _STAMP or sum(map(bool, map(form.search, names))) >= 0.8 * len(names):
            names = [_joined(*form.split(name)) if form.search(name) else name for name in names]
    return names


def _joined(*pieces: str) -> str:
    return "_".join(filter(None, (piece.strip(" _-") for piece in pieces)))


def without_numbers(names: list[str], insist: bool = False) -> list[str]:
    """The names without people, sessions, stamps and running numbers. Other numbers stay."""
    names = _without(names, _PERSON, _SESSION, _STAMP)
    if (counted := _without(names, _COUNTER)) != names:
        return counted
    matches = [_LAST_NUMBER.fullmatch(name) for name in names]
    series: dict[str, set[int]] = defaultdict(set)
    for found in filter(None, matches):
        series[_joined(found[1], found[3])].add(int(found[2]))
    padded = any(re.match(r"0\d", found[2]) for found in matches if found)
    # Round numbers, as in fan_1200 and fan_1500, are settings.
    for stem, own in list(series.items()):
        if math.gcd(*own) % 10 == 0 and min(own) > 3 * len(names) + 50 * padded:
            del series[stem]
    numbers = sorted({number for own in series.values() for number in own})
    if not series or (math.gcd(*numbers) > 2 and (len(numbers) > 1 or not padded)):
        return names
    if len(series) == 1 and _CODE.fullmatch(min(series)) and not insist:
        return names
    dense = numbers[-1] - numbers[0] < 3 * len(numbers)
    shared = len(series) > 1 and (dense or len(names) > max(_FEW, 2 * len(series) - 1))
    if not (padded or shared or insist or "" in series or max(map(len, series.values())) > _DOZEN):
        return names
    stems = (found and _joined(found[1], found[3]) for found in matches)
    return [stem or "" if stem in series else name for stem, name in zip(stems, names, strict=True)]


def _fields(names: list[str]) -> list[list[str]]:
    """The parts of the names. The extra words of some join the last part, or the first."""
    parts = [re.split("[ _-]+", name) for name in names]
    if (count := min(map(len, parts))) < 2:
        return []
    left = [(*own[: count - 1], "_".join(own[count - 1 :])) for own in parts]
    right = [("_".join(own[: 1 - count]), *own[1 - count :]) for own in parts]
    ways = ([*map(list, zip(*way, strict=True))] for way in (left, right))
    return min(ways, key=lambda fields: math.prod(len({*field}) for field in fields))
