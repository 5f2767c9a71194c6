"""Putting a new model in the place of the old one, which is kept."""

import hashlib
import shutil
from datetime import UTC, datetime
from pathlib import Path

from citycast.io.atomic import atomic

_RETRAINED_KEPT = 7


def digest_of(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def replace_model(model: Path, new: Path, is_retrained: bool) -> Path:
    """Gives where the old one now is. Those that the operator made stay there, and the last few that were retrained."""
    folder = model.with_name(f"{model.stem}-earlier")
    folder.mkdir(exist_ok=True)
    kept = folder / f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}{'-retrained' * is_retrained}.citycast"
    _copy(model, kept)
    shutil.copymode(model, kept)
    _copy(new, model)
    for path in sorted(folder.glob("*-retrained.citycast"))[:-_RETRAINED_KEPT]:
        path.unlink()
    return kept


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as content, atomic(target) as file:
        shutil.copyfileobj(content, file)
