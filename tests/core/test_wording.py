"""Messages name keywords to Python callers, and flags to the shell."""

import ast
import re
from pathlib import Path

import pytest

import citycast
import samples
from citycast import CitycastError, Forecaster
from citycast.core.wording import interface

ZEROS = samples.wide(0 * samples.speeds().iloc[:, 1:].to_numpy())


@pytest.mark.parametrize(
    ("table", "settings", "keyword", "flag"),
    [
        (samples.speeds(), {"val_from": "2030-01-01"}, "`val_from` 2030-01-01", "--val-from 2030-01-01"),
        (ZEROS, {"kind": "speed"}, "pass zeros='real'", "pass --zeros real"),
        (
            samples.speeds(),
            {"model": "stgcn", "history": 4},
            "history=9; or keep this history with padded=True",
            "--history 9; or keep this history with --set padded=true",
        ),
    ],
)
def test_one_mistake_is_explained_in_each_callers_terms(cli, table, settings, keyword, flag, tmp_path):
    interface.set("python")
    table.to_csv(tmp_path / "r.csv", index=False)
    flags = [word for name, value in settings.items() for word in (f"--{name.replace('_', '-')}", value)]
    assert flag in cli("fit", tmp_path / "r.csv", *flags, "--out", tmp_path / "m")[2]
    with pytest.raises(CitycastError, match=re.escape(keyword)):
        Forecaster(**settings).fit(table)


def test_no_message_below_the_command_line_spells_out_a_flag():
    """Whole commands, which stand in backticks, are what they are in any interface. The guard has only HTTP readers.

    A retraining's attempt runs the command line itself.
    """
    root, found = Path(citycast.__file__).parent, []
    for path in root.rglob("*.py"):
        if not path.is_relative_to(root / "cli") and path.name not in ("wording.py", "guard.py", "attempt.py"):
            tree = ast.parse(path.read_text(encoding="utf-8"))
            docstrings = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
            texts = (
                node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and id(node) not in docstrings
            )
            found += [text for text in texts if re.search(r"(?<![\w-])--[a-z]", str(text)) and "`" not in text]
    assert found == []
