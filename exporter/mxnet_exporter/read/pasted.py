"""Finds aggregate tables in logs, Markdown, notebooks and e-mails."""

from __future__ import annotations

import html
import json
import quopri
import re
from collections import Counter
from typing import Any, Iterator

from ..model.records import API_SECTION, MEMORY_SECTIONS, OPERATOR_SECTIONS, Table
from .table import add_row, read_json_table

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_HEADING = re.compile(r'Name\s+Total\s+Count|"Time": \{')
_CLOCK = re.compile(r"\d{2,4}[-/]\d\d[-/]\d{2,4}|\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?|\d+\.\d{2,}s?|\d{9,}|\b[IWE]\d{4}\b")
_TOKEN = re.compile(
    r"(?P<title>Profile\s+Statistics[.:])"
    r"|(?P<rule>(?<!=)={12,})"
    r"|(?P<heading>Name\s+Total\s+Count(?:\s+(?:(?:Min|Max|Avg)\s+)?(?:Time|Use)\s+\(\w\w\))*)"
    r"|(?<!\S)(?P<count>\d{1,20})(?P<figures>(?:\s+\d{1,20}\.\d{4}(?!\d)){1,4})"
    r"|(?P<gap>(?<!\S)(?:\.{3,}|…|\[\.\.\.\]|\[snip\])(?!\S))"
)
_UNREAD_ROW = re.compile(r"\d\.\d{4}(?:[ \t]+\d{1,20}\.\d{4}){2}")
_JSON_TABLE = re.compile(r'\{\s*"(?:Time|Memory|Unit)"\s*:\s*\{')
_KNOWN_SECTIONS = (*MEMORY_SECTIONS, API_SECTION, *reversed(OPERATOR_SECTIONS))


def find_tables(text: str) -> list[Table]:
    tables: list[Table] = []
    for stream in _streams(_unwrap(text)):
        tables += [*_json_tables(stream), *_TableScanner(stream).scan()]
    return tables


def _unwrap(text: str) -> str:
    """Undoes what notebooks, JSON logs, mailers and terminals do to text."""
    if text.lstrip().startswith("{") and ("\\n" in text or '"log"' in text):
        for documents in ([text], text.splitlines()):
            try:
                found = "".join(part for line in documents if line.strip() for part in _texts(json.loads(line)))
            except (ValueError, RecursionError):
                continue
            text = found or text
            break
    if "=3D=3D" in text:
        text = quopri.decodestring(text.encode()).decode(errors="replace")
    if "====\\n" in text or '"Time": {\\n' in text:  # the repr of a string
        text = text.replace("\\n", "\n").replace("\\t", "\t")
    if re.search(r"<(br|pre|p)\b", text):
        text = html.unescape(re.sub(r"</?(br|p|div|pre|code|span)\b[^<>]*>", "\n", text))
    text = re.sub(r"(?<=\d:\d\d:\d\d),(?=\d)", ".", text)  # the logging module's milliseconds
    text = re.sub(r"(?<=\d),(?=\d{4}\b)", ".", re.sub(r"(?<=\d),(?=\d{3}\b)", "", text))  # as in a spreadsheet
    text = re.sub(r"(?m)^\|.*\|$", lambda row: row[0].replace("|", " "), text)  # a Markdown table
    # "Â" comes before each no-break space where UTF-8 was taken for Windows text.
    return _COLOUR.sub("", text).replace("Â\u00a0", " ").replace("\u00a0", " ").replace("\u200b", "")


def _texts(value: Any, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from _texts(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, key)
    elif isinstance(value, str) and key in ("text", "text/plain", "log", "message", "msg", "source"):
        yield value if value.endswith("\n") else value + "\n"


def _streams(text: str) -> list[str]:
    """Strips what stands before each line, and separates ranks that wrote to one log at once."""
    lines = text.split("\n")
    shapes: set[str] = set()
    for line in lines:
        heading = _HEADING.search(line, 0, 300)
        prefix = line[: heading.start()].strip() if heading else ""
        if prefix and "====" not in prefix and prefix != "{" and '": {' not in prefix and len(shapes) < 64:
            parts = re.findall(r"\d+|\S", prefix)
            shapes.add(r"\s*".join(r"\d+(?!\d)" if part.isdigit() else re.escape(part) for part in parts))
    if not shapes:
        return [text]
    pattern = re.compile(r"\s*(?:" + "|".join(sorted(shapes, key=len, reverse=True)) + ")")
    keyed = []
    for line in lines:
        match = pattern.match(line)
        key = "".join(_CLOCK.sub("", match[0]).split()) if match else ""
        keyed.append((key, line[match.end() :] if match else line))
    uses = Counter(key for key, _ in keyed)
    streams: dict[str, list[str]] = {}
    for key, line in keyed:  # a key that hardly recurs is a line number, not a rank
        streams.setdefault(key if uses[key] >= 4 else "", []).append(line)
    return ["\n".join(stream) for stream in streams.values()]


def _json_tables(text: str) -> Iterator[Table]:
    end = 0
    for match in _JSON_TABLE.finditer(text):
        if match.start() >= end:
            try:
                document, end = json.JSONDecoder().raw_decode(text, match.start())
                table = read_json_table(document)
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                table = _salvage_json(text[match.start() :])
                end = len(text)
            if table.rows or table.memory:
                yield table


def _salvage_json(text: str) -> Table:
    """The whole rows of a JSON table that was cut short or holds an unescaped name."""
    table = Table(rounded=True, incomplete=True)
    section = ""
    for match in re.finditer(r'"([^"\n]{0,200})"\s*:\s*\{(?:([^{}]{0,200}"Count"[^{}]{0,400})\})?', text):
        if match[2] is None:
            section = match[1]
            continue
        try:
            row = {key: float(figure) for key, figure in re.findall(r'"(\w+)"\s*:\s*([-+.\de]+)', match[2])}
            figures = [row[key] for key in ("Total", "Min", "Max", "Avg")[section in MEMORY_SECTIONS :]]
            add_row(table, section, match[1], int(row["Count"]), figures)
        except (ValueError, LookupError, OverflowError):
            continue
    return table


class _TableScanner:
    """Reads by tokens, not lines, so that lost and added line ends do not matter."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tables = [Table()]
        self._seen: set[tuple[str, str]] = set()
        self._section = ""
        self._inside = False

    def scan(self) -> list[Table]:
        position = 0
        for token in _TOKEN.finditer(self._text):
            before = self._text[position : token.start()]
            position = token.end()
            self._note_unread(before)
            if token["title"]:
                self._begin(old_header=token["title"].endswith("."))
            elif token["rule"]:
                self._section = _section_named(before)
            elif token["heading"]:
                self._inside = True
                if self._section == MEMORY_SECTIONS[0] and "Time" in token["heading"]:
                    self._tables[-1].old_header = True
            elif token["gap"]:
                self._tables[-1].incomplete |= self._inside and not _last_line(before)
            else:
                self._row(before, int(token["count"]), [float(x) for x in token["figures"].split()])
        rest = self._text[position:]
        self._note_unread(rest)
        if self._inside and re.fullmatch(r"[-\s]*\n[ \t]*\w+(?: {2,}[\d.]+)+\s*", rest[:400]):
            self._tables[-1].incomplete = True
        return [table for table in self._tables if table.rows or table.memory]

    def _note_unread(self, text: str) -> None:
        self._tables[-1].incomplete |= self._inside and _UNREAD_ROW.search(text) is not None

    def _begin(self, old_header: bool) -> None:
        self._tables.append(Table(old_header=old_header))
        self._seen.clear()
        self._section = ""
        self._inside = False

    def _row(self, before: str, count: int, figures: list[float]) -> None:
        memory = re.search(r"Memory:\s+([cg]pu[\s\w/]*?)\s*$", before[-60:])
        name = " ".join(memory[1].split()) if memory else _last_line(before).split("-------------")[-1].strip()
        section = self._section if self._inside else ""
        if memory:
            section = MEMORY_SECTIONS[0]
        elif not section:
            section = API_SECTION if name.startswith("MX") else OPERATOR_SECTIONS[0]
        needed = 3 if section in MEMORY_SECTIONS and not self._tables[-1].old_header else 4
        if section == MEMORY_SECTIONS[0] and not memory:
            return
        if len(figures) < needed or not name:
            # A log line may hold figures too; a row has only a name before them.
            self._tables[-1].incomplete |= self._inside and " " not in name
            return
        if not memory and not _is_row(section, count, figures):
            self._tables[-1].incomplete |= self._inside
            return
        if (section, name) in self._seen:  # the next table, whose title was cut off
            old_header, kept, inside = self._tables[-1].old_header, self._section, self._inside
            self._begin(old_header)
            self._section, self._inside = kept, inside
        self._seen.add((section, name))
        self._tables[-1].incomplete |= not self._inside
        add_row(self._tables[-1], section, name, count, figures)


def _is_row(section: str, count: int, figures: list[float]) -> bool:
    if section not in OPERATOR_SECTIONS:
        return True
    total, shortest, longest, mean = figures
    return count > 0 and shortest <= longest and abs(total / count - mean) <= 0.01 * mean + 0.001


def _last_line(text: str) -> str:
    return text[-400:].rstrip().rsplit("\n", 1)[-1].strip()


def _section_named(before: str) -> str:
    flat = " ".join(before[-200:].split())
    for known in _KNOWN_SECTIONS:
        suffixed = re.match(rf"{known}\s+[(\[]", _last_line(before))  # a logger's "(train.py:88)"
        if flat == known or flat.endswith(" " + known) or suffixed:
            return known
    return _last_line(before).split("different entries.")[-1].split("time units.")[-1].strip()
