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
        lambda text: "".join(f"\t{line}\n" for line in text.splitlines()),
        lambda text: "".join(f" {line} \n" for line in text.splitlines()),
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
        ({"content": "d\t1\t0\t\n" + CONTENT}, "the class is empty at .*line 1"),
        ({"content": CONTENT + "d\t1\t0.5\t\n"}, "the class is empty at .*line 4"),
        ({"content": CONTENT + "d\t1\t1\t#N/A\n"}, "line 4: the class is #N/A"),
        ({"content": CONTENT + "\t1\t1\t0\tblue\n"}, "line 4: the id is empty"),
        ({"content": "0\t1\t2\t3\n" + CONTENT}, "line 1: this is a header"),
        ({"content": "\t0\t1\t2\n0\ta\t1\tred\n"}, "line 1: this is a header"),
        ({"cites": CITES + "\ta\tb\n"}, "line 3: expected two ids"),
        ({"content": ""}, "has no nodes"),
        ({"cites": "a\n"}, "G.CITES, line 1: expected two ids"),
        ({"cites": "x\ty\n"}, "line 1: no node has the id x"),
        ({"encoding": "utf-16"}, "not UTF-8"),
    ],
)
def test_bad_files_are_named(files, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, **files)


@pytest.mark.parametrize("gap", ["\t", " "])
def test_a_numeric_class_may_be_followed_by_a_gap(gap, tmp_path):
    graph = read(tmp_path, "a,1,0,7,\nb,0,1,3,\nc,1,1,7\n".replace(",", gap))
    assert (graph.features.shape, graph.classes) == ((3, 2), ["3", "7"])


def test_links_to_unknown_nodes_are_reported(tmp_path, capsys):
    assert len(read(tmp_path, cites=CITES + "a\tz\n").links) == 2
    assert "line 3: no node has the id z" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cites": CITES + "#N/A\ta\n"}, "G.CITES, line 3: #N/A is taken for a comment"),
        ({"cites": CITES + "a\t#N/A\n"}, "line 3: no node has the id #N/A"),
        ({"cites": "0\t1\n" + CITES}, "line 1: no node has the id 0"),
        ({"content": CONTENT + "#7\t1\t1\tblue\n"}, "line 4: #7 is taken for a comment"),
    ],
)
def test_no_line_is_left_out_silently(files, message, tmp_path, capsys):
    graph = read(tmp_path, **files)
    assert (len(graph.labels), graph.links.tolist()) == (3, [[0, 1], [2, 0]])
    assert message in capsys.readouterr().err


def test_numbers_that_only_look_like_a_header(tmp_path, capsys):
    graph = read(tmp_path, "0 1 2\n1 0 2\n2 0 1\n", "0 1\n2 0\n")
    assert (graph.labels.tolist(), graph.links.tolist()) == ([1, 1, 0], [[0, 1], [2, 0]])
    assert "line 1: taking 0 1 for a link" in capsys.readouterr().err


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


@pytest.mark.slow
def test_potential_learns_forces_and_keeps_an_earlier_model(tmp_path, capsys):
    from potential import main

    arguments = [f"--model={tmp_path / 'm.keras'}", "--boxes=120", "--epochs=4"]
    main(arguments)
    error, of_zero = map(float, re.findall(r": ([\d.]+)$", capsys.readouterr().out, re.M)[-2:])
    assert error < of_zero / 3
    with pytest.raises(SystemExit, match="name a new"):
        main(arguments)
