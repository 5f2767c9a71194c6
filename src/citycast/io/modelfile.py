"""The model file's container: arrays in safetensors, a JSON description, a version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from citycast.data import Array
from citycast.errors import CitycastError
from citycast.io.atomic import atomic
from citycast.io.tables import FilePath

FORMAT_VERSION = 1

_DATA_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".bz2", ".xz", ".zip", ".parquet", ".pq", ".npy", ".xlsx", ".toml")


def _checksum(description: dict[str, Any], arrays: dict[str, Array]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def check_model_name(path: FilePath) -> None:
    """Refuse to put a model under a data file's name, which may well be a data file's place."""
    if Path(path).suffix.lower() in _DATA_SUFFIXES:
        raise CitycastError(f"{path} is a name for data, and this would write a model. Use one like city.citycast.")


def write_model_file(path: FilePath, description: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Write atomically. The same content always gives the same bytes."""
    check_model_name(path)
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    envelope = {"format": FORMAT_VERSION, "sha256": _checksum(description, arrays), "model": description}
    with atomic(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata={"citycast": json.dumps(envelope)}))


def read_model_file(path: FilePath) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read the description and the arrays, having checked that they are whole."""
    if not Path(path).is_file():
        raise CitycastError(f"There is no model file {path}. `citycast fit --out` writes one.")
    if Path(path).suffix.lower() in _DATA_SUFFIXES:
        raise CitycastError(f"{path} is not a citycast model. The model file comes first, then the readings.")
    try:
        with safetensors.safe_open(str(path), "numpy") as file:
            envelope = json.loads((file.metadata() or {})["citycast"])
            if envelope["format"] > FORMAT_VERSION:
                raise CitycastError(
                    f"{path} has format version {envelope['format']}, and this citycast reads up to "
                    f"{FORMAT_VERSION}. Upgrade citycast."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if envelope["sha256"] == _checksum(envelope["model"], arrays):
            return envelope["model"], arrays
        cause = "its checksum does not match"
    except OSError as error:
        raise CitycastError(f"Cannot read {path}: {error}.") from error
    except (safetensors.SafetensorError, KeyError, TypeError, json.JSONDecodeError):
        cause = "it is cut short, or is not a citycast model"
    raise CitycastError(f"The model file {path} is damaged: {cause}. Restore it from a copy, or fit again.")
