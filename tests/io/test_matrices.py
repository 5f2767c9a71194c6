"""Matrices that look like edge lists."""

import pytest

from citycast.io.graphs import Context, read_links


@pytest.mark.parametrize(
    "text",
    [
        "id,upstream,b,downstream\nupstream,0,1,0\nb,0,0,1\ndownstream,0,0,0\n",
        "upstream,b,downstream\n0,1,0\n0,0,1\n0,0,0\n",
    ],
)
def test_a_matrix_s_sensors_may_be_named_as_an_edge_s_ends(tmp_path, text):
    (path := tmp_path / "g.csv").write_text(text)
    (links,) = read_links(path, Context(ids := ("upstream", "b", "downstream")))
    assert (links.ids, links.source.tolist(), links.target.tolist()) == (ids, [0, 1], [1, 2])
