"""Reads a graph in the text format of the Cora data set."""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np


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


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Where each line is, and its fields, which tabs or else spaces separate."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as that ({error})") from None
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            cells = csv.reader(
                [line], delimiter="\t" if "\t" in line else " ", skipinitialspace=True
            )
            yield f"{path}, line {number}", [cell.strip() for cell in next(cells)]


def _read_nodes(path: Path) -> tuple[dict[str, int], np.ndarray, list[str]]:
    nodes: dict[str, int] = {}
    features: list[np.ndarray] = []
    labels = []
    for where, fields in _rows(path):
        if len(fields) < 3:
            raise ValueError(f"{where}: expected an id, features and a class, with tabs or spaces")
        name, *numbers, label = fields
        if features and len(numbers) != len(features[0]):
            raise ValueError(f"{where}: {len(numbers)} features, after {len(features[0])} above")
        if name in nodes:
            raise ValueError(f"{where}: the id {name} is used twice")
        try:
            features.append(np.array(numbers, np.float32))
        except ValueError as error:
            raise ValueError(f"{where}: features must be numbers ({error})") from None
        if not np.isfinite(features[-1]).all():
            raise ValueError(f"{where}: features must be finite")
        nodes[name] = len(nodes)
        labels.append(label)
    if not nodes:
        raise ValueError(f"{path} has no nodes")
    return nodes, np.stack(features), labels


def _read_links(path: Path, nodes: dict[str, int]) -> np.ndarray:
    links, unknown = [], []
    for where, fields in _rows(path):
        if len(fields) != 2:
            raise ValueError(f"{where}: expected two ids, with a tab or a space between them")
        if missing := [name for name in fields if name not in nodes]:
            unknown.append(f"{where}: no node has the id {missing[0]}")
        else:
            links.append([nodes[name] for name in fields])
    if not links:
        raise ValueError(unknown[0] if unknown else f"{path} has no links")
    if unknown:  # published sets cite papers that they do not hold
        print(f"Leaving out {len(unknown)} links, the first at {unknown[0]}", file=sys.stderr)
    return np.array(links)


def read_graph(folder: Path) -> Graph:
    """Read the folder's `.content` (id, features, class) and `.cites` (cited id, citing id)."""
    nodes, features, names = _read_nodes(_only_file(folder, ".content"))
    classes, labels = np.unique(names, return_inverse=True)
    links = _read_links(_only_file(folder, ".cites"), nodes)
    return Graph(features, labels, classes.tolist(), links)
