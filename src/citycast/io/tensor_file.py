"""The container of model files and checkpoints: arrays in safetensors, a JSON description, a version and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.io.atomic import atomic
from citycast.io.formats import is_data
from citycast.io.tables import FilePath

FORMAT_VERSION = 9
_LONGEST_HEADER = 100_000_000
_TYPES = {"BOOL": "?"} | {f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)}
type Content = Literal["model", "checkpoint"]


def _checksum(description: dict[str, Any], arrays: dict[str, Array]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    digest = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].reshape(-1).data)
    return digest.hexdigest()


def may_be_model(path: Path) -> bool:
    """Whether this is a file without a data file's name, which no model has."""
    return (path.is_file() and not is_data(path)) or path.suffix == ".citycast"


def check_model_name(path: FilePath) -> None:
    """Refuse to put a model under a data file's name, which may well be a data file's place."""
    if is_data(path):
        raise CitycastError(f"{path} is a name for data, and this would write a model. Use one like city.citycast.")


def write_tensor_file(
    path: FilePath, description: dict[str, Any], arrays: dict[str, Array], holds: Content = "model"
) -> None:
    """Write atomically. The same content always gives the same bytes."""
    check_model_name(path)
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    envelope = {"format": FORMAT_VERSION, "sha256": _checksum(description, arrays), holds: description}
    with atomic(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata={"citycast": json.dumps(envelope)}))


def _arrays(header: dict[str, Any], content: Array) -> dict[str, Array]:
    """Views of the bytes after the header. The library would copy them, which is slow for a large model."""
    if len(content) != max((one["data_offsets"][1] for one in header.values()), default=0):
        raise ValueError("The file is cut short, or has more than its arrays.")
    return {
        name: content[slice(*one["data_offsets"])].view(_TYPES[one["dtype"]]).reshape(one["shape"])
        for name, one in header.items()
    }


def read_tensor_file(path: FilePath, holds: Content = "model") -> tuple[dict[str, Any], dict[str, Array], int]:
    """Read the description, the arrays and the format's version, having checked that they are whole."""
    if not Path(path).is_file():
        raise CitycastError(f"There is no model file {path}. `citycast fit --out` writes one.")
    try:
        with Path(path).open("rb") as file:  # not mapped into memory: a file that is being overwritten would crash that
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, _LONGEST_HEADER)))
            envelope = json.loads(header.pop("__metadata__")["citycast"])
            if envelope["format"] > FORMAT_VERSION:
                raise CitycastError(
                    f"{path} has format version {envelope['format']}, and this citycast reads up to "
                    f"{FORMAT_VERSION}. Upgrade citycast."
                )
            arrays = _arrays(header, np.fromfile(file, np.uint8))
        if envelope["sha256"] == _checksum(envelope[holds], arrays):
            return envelope[holds], arrays, envelope["format"]
        cause = "its checksum does not match"
    except CitycastError:
        raise
    except OSError as error:
        raise CitycastError(f"Cannot read {path}: {error}.") from error
    except AttributeError, LookupError, TypeError, ValueError, RecursionError:
        if is_data(path):
            raise CitycastError(f"{path} is not a citycast model. The model comes first, then the readings.") from None
        cause = "it is cut short, or is not a citycast " + holds
    raise CitycastError(f"The {holds} file {path} is damaged: {cause}. Restore it from a copy, or fit again.")
