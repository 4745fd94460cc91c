"""Edge lists and QUBO files: each format's signs and factors, and the forms that people save."""

import gzip
import io
import itertools
import struct

import dimod
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from dimod.serialization import coo
from scipy import sparse

import fastgibbs as fg
from tests.data.readers.test_fuzz import attempts, mutated

BITS = np.array(list(itertools.product((0, 1), repeat=4)))
SPINS = 2 * BITS - 1
EDGES = [(0, 1, 1.0), (2, 1, -2.0), (0, 3, 0.5)]
Q = np.array([[-3, 2, 0, -1], [2, 0, 5, 0], [0, 5, 1, -4], [-1, 0, -4, 2]])


@pytest.fixture
def read(tmp_path):
    def read(content, name="file", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return fg.read_model(tmp_path / name, **options)

    return read


def cuts(weighted=True):
    return sum((SPINS[:, i] != SPINS[:, j]) * (w if weighted else 1) for i, j, w in EDGES)


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def market(matrix, **options):
    return written(lambda file: scipy.io.mmwrite(file, matrix, **options))


def upper_entries(matrix, start, diagonal, others):
    entries = sorted(
        zip(*sparse.find(sparse.triu(matrix)), strict=True), key=lambda e: e[0] != e[1]
    )
    rows = [(i + start, j + start, q * (diagonal if i == j else others)) for i, j, q in entries]
    return len(rows), "".join(f"{i} {j} {q}\n" for i, j, q in rows)


def qubo_files(matrix):
    """Write the problem of minimising x'Qx, for a symmetric Q, as each format's manual says."""
    n, n_own = len(matrix), np.count_nonzero(matrix.diagonal())
    m, plain = upper_entries(matrix, 1, 1, 1)
    negated, doubled = upper_entries(matrix, 1, -1, -1)[1], upper_entries(matrix, 0, 1, 2)[1]
    bqm = dimod.BQM(matrix, "BINARY")
    return {
        "a.sparse": f"{n} {m}\n{plain}",
        "a.sparse.gz": gzip.compress(f"{n} {m}\n{plain}".encode(), mtime=0),
        "bqp.txt": f" 1\n {n} {m}\n{negated}",
        "qbsolv": f"c made here\nc\np qubo 0 {n} {n_own} {m - n_own}\nc ---\n{doubled}",
        "bare.qubo": doubled,
        "coo": coo.dumps(bqm, vartype_header=True),
        "bqm": bqm.to_file().read(),
        "symmetric.mtx": market(sparse.coo_array(matrix)),
        "triangular.mtx": market(np.triu(matrix) + np.triu(matrix, 1)),
    }


@pytest.mark.parametrize("name", qubo_files(Q))
def test_each_qubo_format_gives_x_q_x(read, name):
    model = read(qubo_files(Q)[name], name)
    assert model.energy(BITS).tolist() == np.einsum("si,ij,sj->s", BITS, Q, BITS).tolist()


def test_each_qubo_format_has_the_published_optimum(read, data_dir):
    path = data_dir / "qubo" / "bqp250-1.sparse"
    best = fg.minimize(fg.read_model(path), n_sweeps=1000, seed=0)
    assert best.energy == -45607
    i, j, q = np.loadtxt(path, skiprows=1, dtype=int).T
    matrix = np.zeros((250, 250), int)
    matrix[i - 1, j - 1] = matrix[j - 1, i - 1] = q
    for name, content in qubo_files(matrix).items():
        assert read(content, name).energy(best.state) == -45607


def test_dimods_spins_keep_their_sign_and_labels(read):
    bqm = dimod.BQM(Q.diagonal(), np.triu(Q, 1), 0.0, "SPIN")
    expected = bqm.energies((SPINS, range(4))).tolist()
    assert read(coo.dumps(bqm, vartype_header=True)).energy(SPINS).tolist() == expected
    assert read(coo.dumps(bqm), format="ising").energy(SPINS).tolist() == expected
    assert read(market(np.triu(Q)), format="ising").energy(SPINS).tolist() == expected
    bqm.relabel_variables({0: "a", 1: ("b", 2)})
    bqm.offset = 1.5
    model, labels = read(bqm.to_file().read(), return_labels=True)
    assert labels == ["a", ("b", 2), 2, 3]
    assert (model.energy(SPINS) - 1.5).tolist() == expected


def test_a_problem_is_chosen_from_an_or_library_file(read):
    content = "3\n2 1\n1 2 5\n2 2\n1 1 7\n1 2 -1\n2 1\n2 2 4\n"
    assert [read(content, problem=k).energy([1, 1]) for k in (1, 2, 3)] == [-10, -5, -4]
    for problem in None, 4:
        with pytest.raises(ValueError, match="holds 3 problems"):
            read(content, problem=problem)


def test_a_sparse_file_without_a_diagonal_is_not_guessed_silently(read):
    content = "4 3\n1 2 1\n3 2 -2\n1 4 0.5\n"
    with pytest.warns(RuntimeWarning, match="format='biqmac'"):
        assert (-read(content, "a.sparse").energy(SPINS) == cuts()).all()
    assert read(content, "a.sparse", format="biqmac").energy([1, 1, 1, 0]) == -2


GRAPH = nx.Graph()
GRAPH.add_weighted_edges_from(EDGES)
TABLE = pd.DataFrame(EDGES, columns=["source", "target", "weight"])
WEIGHTED = {
    "from 0": "0 1 1\n2 1 -2\n0 3 0.5\n",
    "from 1": "1 2 1\n3 2 -2\n1 4 0.5\n",
    "counts, from 0": "4 3\n0 1 1\n2 1 -2\n0 3 0.5\n",
    "title": "A small graph\n4 3\n1 2 1\n3 2 -2\n1 4 0.5\n",
    "both directions": "0 1 1\n1 0 1\n2 1 -2\n0 3 0.5\n1 2 -2\n3 0 0.5\n",
    "long ids": "10 20 1\n90071992547409931 20 -2\n10 90071992547409932 0.5\n",
    "csv": TABLE.to_csv(index=False),
    "index": TABLE.to_csv(),
    "id": TABLE.to_csv(index_label="id"),
    "weight first": TABLE[["weight", "source", "target"]].to_csv(index=False),
    "gephi": TABLE.assign(Type="Undirected", Label="").to_csv(index=False),
    "semicolons": "a;b;cost\n0;1;1\n2;1;-2\n0;3;0,5\n;;\n",
    "savetxt": written(lambda file: np.savetxt(file, EDGES)),
    "networkx": written(lambda file: nx.write_edgelist(GRAPH, file)),
    "named weight first": "Edge length (km),a,b\n1,0,1\n-2,2,1\n0.5,0,3\n",
    "R": "V1,V2,V3\n0,1,1\n2,1,-2\n0,3,0.5\n",
    "names in a comment": "# FromNodeId ToNodeId Weight\n0 1 1\n2 1 -2\n0 3 0.5\n",
    "konect": "% sym signed\n% 3 4 4\n1 2 1 1200000000\n3 2 -2 1200000001\n1 4 0.5 1200000002\n",
    "konect, repeats": "% sym multisigned\n1 2\n3 2 -1\n2 3 -1\n1 4 0.5\n",
    "dimacs": "c a graph\np edge 4 3\ne 1 2\ne 3 2 -2\ne 1 4 0.5\n",
}
UNWEIGHTED = {
    "plain": "0 1\n2 1\n0 3\n",
    "first edge like counts": "4 1\n1 2\n3 2\n",
    "loop": "0\t1\n2\t1\n2\t2\n0\t3\n",
    "header": "page,link\n0,1\n2,1\n0,3\n",
    "networkx": written(lambda file: nx.write_edgelist(nx.Graph(GRAPH.edges), file)),
    "dimacs, counting lines": "p edge 4 6\ne 1 2\ne 2 1\ne 3 2\ne 2 3\ne 1 4\ne 4 1\n",
    "dimacs, counting edges": "p col 4 3\ne 1 2\ne 2 1\ne 3 2\ne 2 3\ne 1 4\ne 4 1\n",
    "dimacs, loop twice": "p edge 4 8\ne 1 2\ne 2 1\ne 3 2\ne 2 3\ne 1 4\ne 4 1\ne 3 3\ne 3 3\n",
    "dimacs, counting the loop once": "p edge 4 4\ne 1 2\ne 3 2\ne 1 4\ne 3 3\ne 3 3\n",
    "konect": "% sym unweighted\n4 1\n1 2\n3 2\n",
    "notes": "Source,Target,Type\n0,1,Undirected\n2,1,Undirected\n0,3,Undirected\n",
    "pattern": market(nx.to_scipy_sparse_array(GRAPH, range(4)), field="pattern"),
}


@pytest.mark.parametrize("form", WEIGHTED)
def test_weighted_edge_lists(read, form):
    assert (-read(WEIGHTED[form]).energy(SPINS) == cuts()).all()


@pytest.mark.parametrize("form", UNWEIGHTED)
def test_unweighted_edge_lists(read, form):
    assert (-read(UNWEIGHTED[form]).energy(SPINS) == cuts(weighted=False)).all()


def test_formats_settle_what_is_ambiguous(read):
    adjacency = nx.to_numpy_array(GRAPH, range(4))
    for matrix in adjacency, np.tril(adjacency):
        assert (-read(market(matrix), format="maxcut").energy(SPINS) == cuts()).all()
    assert (-read("4 3\n1 2\n3 2\n1 4\n", format="gset").energy(SPINS) == cuts(False)).all()
    assert read("4 3\n1 2\n3 2\n1 4\n", format="edges").couplings.nnz == 8
    assert read("4 4\n1 2\n2 3\n3 4\n4 1\n").couplings.nnz == 8


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        (
            "From,To,w\nNew York,Köln,1\nc,Köln,-2\nNew York,007,0.5\n",
            ["New York", "Köln", "c", "007"],
        ),
        ("é b 1\nc b -2\ne\u0301 d 0.5\n", ["é", "b", "c", "d"]),
        ("u v 1\nc v -2\nu p 0.5\n", ["u", "v", "c", "p"]),
        ("1 2 1\n3 2 -2\n1 4 0.5\n", [1, 2, 3, 4]),
        ("10 20 1\n30 20 -2\n10 40 0.5\n", [10, 20, 30, 40]),
    ],
)
def test_labels(read, content, labels):
    model, found = read(content, return_labels=True)
    assert found == labels
    assert (-model.energy(SPINS) == cuts()).all()


def test_a_first_edge_with_names_like_a_header_is_kept(read):
    assert read("u v\nv w\n", return_labels=True)[1] == ["u", "v", "w"]
    assert read("source target\nv w\n", return_labels=True)[1] == ["v", "w"]


def test_the_sides_of_a_bipartite_network_are_numbered_apart(read):
    model, labels = read("% bip unweighted\n1 2\n2 3\n1 3\n", return_labels=True)
    assert labels == ["left 1", "left 2", "right 2", "right 3"]
    assert model.energy(SPINS).min() == model.energy([1, 1, -1, -1]) == -3
    model = read("% bip unweighted\n% 2 1 3\n1 1\n1 3\n")
    assert model.energy([1, -1, 1, -1]) == -2


def test_only_the_variables_of_dimods_text_are_units(read):
    bqm = dimod.BQM({0: 0.5}, {(0, 2): 1, (2, 4): -2}, 0.0, "SPIN")
    model, labels = read(coo.dumps(bqm, vartype_header=True), return_labels=True)
    assert labels == [0, 2, 4]
    assert (model.energy(SPINS[:, 1:]) == bqm.energies((SPINS[:, 1:], labels))).all()


@pytest.mark.parametrize("options", [{}, {"data": False}, {"data": ["weight"]}, {"delimiter": ","}])
@pytest.mark.parametrize(
    "graph",
    [
        nx.grid_2d_graph(2, 3),
        nx.cartesian_product(nx.grid_2d_graph(2, 2), nx.path_graph("ab")),
        nx.Graph([("hub", (0, -1)), ((0, -1), (0.5, 1)), ((0.5, 1), "hub")]),
    ],
)
def test_nodes_may_be_tuples(read, graph, options):
    weight = 1 if options.get("data") is False else 2.5
    nx.set_edge_attributes(graph, weight, "weight")
    content = written(lambda file: nx.write_edgelist(graph, file, **options))
    model, labels = read(content, return_labels=True)
    expected = nx.to_numpy_array(nx.relabel_nodes(graph, str), labels)
    assert (-2 * model.couplings.toarray() == expected).all()


def test_weights_that_look_like_years_are_read_when_they_are_called_weights(read):
    edges = "a b 1990\nb c 2004\n"
    for model in (
        read(edges, format="edges"),
        read("from to weight\n" + edges),
        read("# from to weight\n" + edges),
    ):
        assert model.energy([1, -1, 1]) == -3994


def test_names_that_may_be_one_node_get_a_warning(read):
    with pytest.warns(RuntimeWarning, match="'ann' and 'Ann.' are kept apart"):
        assert read("ann bo 1\nbo Ann. 1\n").n_units == 3


def with_bad_neighbour():
    content = bytearray(qubo_files(Q)["bqm"])
    content[-12:-8] = struct.pack("<i", -(2**30))
    return bytes(content)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (qubo_files(Q)["a.sparse"], {}, "line 2 joins node 1 to itself.*format='biqmac'"),
        ("0 1 2\n1 2 3\n", {"name": "a.coo"}, "format='qubo' for 0/1"),
        (market(Q - np.diag(Q.diagonal())), {}, "a graph's or a QUBO's"),
        (market(np.triu(Q) + 2 * np.tril(Q)), {"format": "maxcut"}, "must be symmetric"),
        (market(Q[:3]), {}, "must be square"),
        ("4 3\n1 2\n3 2\n1 4\n", {}, "line 1 may be an edge, or claim 4 nodes"),
        ("4 6\n1 2\n3 2\n1 4\n", {}, "6 edges, of which 3 follow"),
        ("person,friend\nann,bo\nbo,cy\n", {}, "line 1 may name the columns"),
        ("#ml,ai,2\nai,nlp,1\n", {}, "line 1 may be a comment"),
        ("source,target,year\na,b,1990\nb,c,2004\n", {}, "line 1 names a column 'year'"),
        ("a,b,layer\n1,2,1\n2,3,2\n", {}, "line 1 names a column 'layer'"),
        ("# calls\n# src dst time\n1 2 5\n2 3 9\n", {}, "line 2 names a column 'time'"),
        ("a b 1990\nb c 2004\n", {}, "1990 at line 1, may hold years"),
        ("1 2 1082040961\n3 4 1082155839\n", {}, "may hold times"),
        ("% bip unweighted\n% 3 2 2\n1 1\n2 2\n", {}, "claims 3 edges"),
        ("% bip unweighted\n% 2 2 2\n1 1\n2 3\n", {}, "line 4 has node 3"),
        ("% sym unweighted\n1 2 1990\n", {}, "line 2 has a weight"),
        ("1 2 1\n2 1 1\n2 3 1\n3 2 5\n", {}, "lines 3 and 4 both join"),
        ("1 2\n2 1\n2 3\n3 2\n3 4\n", {}, "line 5 joins nodes 3 and 4 in one direction"),
        ("1\t2\t1.500\n2\t3\t0,5\n", {}, "line 1 has 1.500"),
        (
            "New York Rome {}\nOslo Bern {}\nBern Riga {}\n",
            {},
            "line 1 has spaces in a node's name",
        ),
        ("My graph\np edge 2 1\ne 1 2\n", {}, "line 2, 'p edge 2 1', must start the file"),
        ("My network\nMARKOV\n2\n2 2\n0\n", {}, "line 2, 'MARKOV', must start the file"),
        ("% bip unweighted\n1 2,x\n2 3,x\n", {}, "line 2 has node '1 2'"),
        (dimod.ConstrainedQuadraticModel().to_file().read(), {}, "a constrained problem"),
        ("Minimize\n obj: x\nEnd\n", {"name": "a.lp"}, "a constrained problem"),
        ("a,b,year,cost\n1,2,1999,3\n", {}, "line 1 names 4 columns"),
        ("Möller Müller 1\n".encode("latin-1"), {}, "line 1 is not UTF-8"),
        ("source,target,weight\nann,bo,n/a\ncy,di,1\n", {}, "line 2 is 'ann bo n/a'"),
        ("ann,bo,\ncy,bo,1\ncy,di,1\n", {}, "line 1 is 'ann bo'"),
        ("source,target\n0,1\nNaN,1\n", {}, "line 3 has node NaN"),
        ("source,target\n", {}, "no pairs"),
        ("0.5 1 1\n", {}, "line 1 has node 0.5"),
        ("0 1 1\n1 0 2\n", {}, "lines 1 and 2 both join nodes 0 and 1"),
        ("p edge 4 3\ne 1 2\ne 2 3\n", {}, "claims 3 edges, and the file holds 2"),
        ("p edge 4 1\nn 1 2\n", {}, "line 2 starts with 'n'"),
        ("p qubo 0 2 1 1\n0 0 1\n", {}, "claims 2 nodes and couplers"),
        ("p qubo 0 2 0 1\n1 2 1\n", {}, "number the nodes from 0 to 1"),
        ("p qubo 0 2 0 2\n0 1 1\n1 0 1\n", {}, "lines 2 and 3 both join"),
        ("p qubo 0 9000000000 0 1\n0 1 1\n", {}, "claims 9,000,000,000 nodes"),
        ("2\n2 1\n1 2 5\n", {"problem": 2}, "cut short"),
        (qubo_files(Q)["bqm"][:-20], {}, "damaged"),
        (with_bad_neighbour(), {}, "out of range"),
        (qubo_files(Q)["coo"], {"format": "ising"}, "states its vartype"),
        ("0 1 1\n", {"problem": 1}, "problem=1 does not apply"),
        ("0 1 1\n", {"format": "csv"}, "format must be one of"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:(this .sparse file|.*kept apart)")
@pytest.mark.parametrize(
    "name", ["a.sparse", "bqp.txt", "qbsolv", "coo", "bqm", "index", "dimacs", "konect"]
)
def test_mutated_files_are_read_or_refused(name, tmp_path):
    content = (qubo_files(Q) | WEIGHTED)[name]
    content = content.encode() if isinstance(content, str) else content
    for model in attempts(fg.read_model, tmp_path / name, lambda rng: mutated(content, rng)):
        assert model.n_units > 0


def test_a_first_edge_in_full_width_brackets_is_no_title(read):
    content = "\uff080, 0\uff09 \uff081, 0\uff09 {}\n(0, 0) (0, 1) {}\n(0, 1) (1, 0) {}\n"
    assert repr(read(content)) == "Ising(n_units=3, 3 edges)"
