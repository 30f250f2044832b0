"""Reads a graph in the text format of the Cora data set."""

import csv
import operator
import re
import sys
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

SPREADSHEET_ERROR = r"#(N/A|[A-Z/0]+[!?])"


class Row(NamedTuple):
    where: str
    fields: list[str]


class Graph(NamedTuple):
    features: np.ndarray  # [nodes, features]
    labels: np.ndarray  # [nodes]: positions in `classes`
    classes: list[str]
    links: np.ndarray  # [links, 2]: cited node, citing node


def _only_file(folder: Path, suffix: str) -> Path:
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder")
    found = [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() == suffix]
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise ValueError(f"{folder} must hold one {suffix} file; it has {names}")
    return found[0]


def _rows(path: Path) -> list[Row]:
    """Each line's fields, which tabs or else spaces separate. Empty columns on the left go."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as that ({error})") from None
    rows, doubtful = [], []
    for number, line in enumerate(lines, 1):
        where, text = f"{path}, line {number}", line.strip()
        if re.match(r"#[^\s#]", text):  # a comment, or an id such as a spreadsheet's #N/A
            doubtful.append(f"{where}: {text.split()[0]} is taken for a comment")
        elif text and not text.startswith("#"):
            cells = csv.reader(
                [line], delimiter="\t" if "\t" in text else " ", skipinitialspace=True
            )
            rows.append(Row(where, [cell.strip() for cell in next(cells)]))
    _leave_out("lines", doubtful)
    margin = min((len(list(takewhile(operator.not_, row.fields))) for row in rows), default=0)
    return [Row(where, fields[margin:]) for where, fields in rows]


def _leave_out(what: str, reasons: list[str]) -> None:
    if reasons:
        print(f"Leaving out {len(reasons)} {what}, the first at {reasons[0]}", file=sys.stderr)


def _filled(fields: list[str]) -> list[str]:
    """Without the empty fields at the end."""
    return list(dropwhile(operator.not_, reversed(fields)))[::-1]


def _is_numbered_header(fields: list[str]) -> bool:
    """pandas names the columns 0, 1, 2 and so on, after an empty name for its index."""
    names = _filled(fields[not fields[0] :])
    return names == list(map(str, range(len(names))))


def _node(row: Row) -> tuple[str, np.ndarray, str]:
    where, fields = row.where, _filled(row.fields)
    if len(fields) < 3:
        raise ValueError(f"{where}: expected an id, features and a class, with tabs or spaces")
    name, *numbers, label = fields
    if not name:
        raise ValueError(f"{where}: the id is empty")
    if re.fullmatch(SPREADSHEET_ERROR, label):
        raise ValueError(f"{where}: the class is {label}, a spreadsheet's mark for an error")
    try:
        features = np.array(numbers, np.float32)
    except ValueError as error:
        raise ValueError(f"{where}: features must be numbers ({error})") from None
    if not np.isfinite(features).all():
        raise ValueError(f"{where}: features must be finite")
    return name, features, label


def _read_nodes(path: Path) -> tuple[dict[str, int], np.ndarray, list[str]]:
    rows = _rows(path)
    if not rows:
        raise ValueError(f"{path} has no nodes")
    # A true node could be 0 1 2, but would hardly be alone in its class.
    where, first = rows[0]
    if _is_numbered_header(first) and all(row.fields[-1] != first[-1] for row in rows[1:]):
        raise ValueError(
            f"{where}: this is a header of column numbers; remove it, from both files "
            "(in pandas, save with header=False and index=False)"
        )
    nodes: dict[str, int] = {}
    features: list[np.ndarray] = []
    labels = []
    for row in rows:
        name, numbers, label = _node(row)
        if features and len(numbers) != len(features[0]):
            short = row if len(numbers) < len(features[0]) else rows[0]
            hint = "" if short.fields[-1] else f"; perhaps the class is empty at {short.where}"
            raise ValueError(
                f"{row.where}: {len(numbers)} features, after {len(features[0])} above{hint}"
            )
        if name in nodes:
            raise ValueError(f"{row.where}: the id {name} is used twice")
        nodes[name] = len(nodes)
        features.append(numbers)
        labels.append(label)
    return nodes, np.stack(features), labels


def _read_links(path: Path, nodes: dict[str, int]) -> np.ndarray:
    links, unknown = [], []
    for number, (where, fields) in enumerate(_rows(path)):
        ends = _filled(fields)
        if len(ends) != 2 or not all(ends):
            raise ValueError(f"{where}: expected two ids, with a tab or a space between them")
        if missing := [name for name in ends if name not in nodes]:
            unknown.append(f"{where}: no node has the id {missing[0]}")
            continue
        if number == 0 and _is_numbered_header(ends):
            print(f"{where}: taking 0 1 for a link; if it is a header, remove it", file=sys.stderr)
        links.append([nodes[name] for name in ends])
    if not links:
        raise ValueError(unknown[0] if unknown else f"{path} has no links")
    _leave_out("links", unknown)  # published sets cite papers that they do not hold
    return np.array(links)


def read_graph(folder: Path) -> Graph:
    """Read the folder's `.content` (id, features, class) and `.cites` (cited id, citing id)."""
    nodes, features, names = _read_nodes(_only_file(folder, ".content"))
    classes, labels = np.unique(names, return_inverse=True)
    links = _read_links(_only_file(folder, ".cites"), nodes)
    return Graph(features, labels, classes.tolist(), links)
