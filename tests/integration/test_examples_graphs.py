import re
from pathlib import Path

import numpy as np
import pytest

CONTENT = "a\t1\t0\tred wine\nb\t0\t0.5\tblue\nc\t1\t1\tred wine\n"
CITES = "a\tb\nc\ta\n"


@pytest.fixture(autouse=True)
def examples_on_path(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts" / "examples")


def read(folder, content=CONTENT, cites=CITES, encoding="utf-8"):
    from citations import read_graph

    (folder / "g.content").write_text(content, encoding)
    (folder / "G.CITES").write_text(cites, encoding)
    return read_graph(folder)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "# a comment\n\n" + text.replace("\n", "\t\n\t\t\n"),
        lambda text: text.replace("red wine", '"red wine"').replace("\t", "  ").rstrip(),
    ],
)
def test_files_as_people_save_them(change, tmp_path):
    graph = read(tmp_path, change(CONTENT), change(CITES))
    np.testing.assert_array_equal(graph.features, [[1, 0], [0, 0.5], [1, 1]])
    assert [graph.classes[label] for label in graph.labels] == ["red wine", "blue", "red wine"]
    np.testing.assert_array_equal(graph.links, [[0, 1], [2, 0]])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"content": CONTENT + "d\t1\tblue\n"}, "g.content, line 4: 1 features, after 2"),
        ({"content": CONTENT + "d\t1\tx\tblue\n"}, "line 4: features must be numbers.*'x'"),
        ({"content": CONTENT + "d\t1\tnan\tblue\n"}, "line 4: features must be finite"),
        ({"content": CONTENT + "a\t1\t1\tblue\n"}, "line 4: the id a is used twice"),
        ({"content": "a,1,0,red\n"}, "line 1: expected an id"),
        ({"content": ""}, "has no nodes"),
        ({"cites": "a\n"}, "G.CITES, line 1: expected two ids"),
        ({"cites": "x\ty\n"}, "line 1: no node has the id x"),
        ({"encoding": "utf-16"}, "not UTF-8"),
    ],
)
def test_bad_files_are_named(files, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, **files)


def test_links_to_unknown_nodes_are_reported(tmp_path, capsys):
    assert len(read(tmp_path, cites=CITES + "a\tz\n").links) == 2
    assert "line 3: no node has the id z" in capsys.readouterr().err


def test_no_node_both_trains_and_tests(tmp_path):
    from node_training import split

    assert split(read(tmp_path), 1, 1).tolist() == [True, True, False]
    with pytest.raises(ValueError, match="lower --test-nodes"):
        split(read(tmp_path), 2, 1)


@pytest.mark.parametrize("name", ["gcn", "gat"])
def test_network_learns_from_the_links(name, tmp_path, capsys):
    """Half of the nodes have no features, so only their neighbours tell their class."""
    from node_training import main

    rng, labels = np.random.default_rng(0), np.arange(240) % 3
    features = np.eye(3, dtype=int)[labels].repeat(4, 1) * rng.integers(2, size=(240, 1))
    content = [" ".join(map(str, [i, *features[i], f"class{labels[i]}"])) for i in range(240)]
    cites = [f"{i} {(i + 3 * step) % 240}" for i in range(240) for step in rng.integers(1, 80, 3)]
    read(tmp_path, "\n".join(content), "\n".join(cites))
    main(__import__(name).network, "", [str(tmp_path), "--steps=60", "--test-nodes=120"])
    assert float(re.search(r"120 nodes: ([\d.]+)%", capsys.readouterr().out)[1]) > 95
