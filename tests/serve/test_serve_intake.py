"""Posts that the quick reader must pass on, and what follows a post that is not the usual next step."""

import pytest

from services import client_of, saved


@pytest.mark.parametrize(("cells", "status"), [({}, 422), ({"a": 10**400}, 200)])
def test_an_odd_post_after_a_plain_one_is_left_to_the_general_reader(fitted, tmp_path, cells, status):
    with client_of(saved(fitted, tmp_path)) as client:
        assert client.post("/readings", json=[{"time": "2024-01-13 08:00", "a": 50}]).is_success
        assert client.post("/readings", json=[{"time": "2024-01-13 08:30"} | cells]).status_code == status
