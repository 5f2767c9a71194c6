"""Graphs that were pickled, as DCRNN's adj_mx.pkl is. Nothing that a pickle names is imported or called."""

import io
import pickle
import re
from typing import Any

import numpy as np

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.io.formats.files import File
from citycast.io.tables import as_text

SUFFIXES = (".pkl", ".pickle")


class _Call:
    """Stands in for a NumPy constructor and only records its arguments, as NumPy's own trust theirs."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


_ALLOWED = r"numpy\.(ndarray|dtype|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))|_codecs\.encode"


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if not re.fullmatch(_ALLOWED, f"{module}.{name}"):
            raise pickle.UnpicklingError(
                f"it asks to run {f'{module}.{name}'[:80]!r}, and citycast takes only lists and NumPy arrays from a "
                "pickle. Save the graph as CSV or .npy"
            )
        return type(name, (_Call,), {})


def _bytes(content: Any) -> bytes:
    content = content.arguments[0] if isinstance(content, _Call) else content
    return content.encode("latin1") if isinstance(content, str) else memoryview(content).tobytes()


def _array(call: _Call) -> Array:
    """Build an array or a scalar from its recorded bytes. Only numbers and fixed-width text are made."""
    if type(call).__name__ == "scalar":
        (dtype, content), shape, fortran = call.arguments, (), False
    elif type(call).__name__ == "_frombuffer":
        content, dtype, shape, fortran = *call.arguments[:3], call.arguments[3] == "F"
    else:
        *_, shape, dtype, fortran, content = call.state
    if not re.fullmatch(r"[<>|=][biufSU]\d{1,3}", code := dtype.state[1] + dtype.arguments[0]):
        raise ValueError("its array does not hold plain numbers")
    return np.frombuffer(_bytes(content), code).reshape(shape, order="F" if fortran else "C")


def _label(item: Any) -> str:
    if isinstance(item, _Call):
        item = _bytes(item) if type(item).__name__ == "encode" else _array(item).item()
    if not isinstance(item, str | bytes | int | float):
        raise ValueError("its ids are neither text nor numbers")
    return as_text(item.decode("latin1") if isinstance(item, bytes) else item)


def _with_line_feeds(content: bytes) -> bytes:
    """Undo what Git does on Windows to a pickle that looks like text. Before protocol 4, names end in a bare one."""
    is_converted = content.count(b"\r\n") == content.count(b"\n") and not content.startswith((b"\x80\x04", b"\x80\x05"))
    return content.replace(b"\r\n", b"\n") if is_converted else content


def read_pickled_matrix(file: File) -> tuple[list[str] | None, Array]:
    """The ids and the matrix of ``[ids, {id: index}, matrix]``, or a matrix alone."""
    damage = pickle.UnpicklingError, AttributeError, IndexError, KeyError, TypeError, MemoryError, OverflowError
    with file.open(*damage) as stream:
        content = _Unpickler(io.BytesIO(_with_line_feeds(stream.read())), encoding="latin1").load()
        if isinstance(content, _Call):
            return None, _array(content).astype(np.float64)
        if not (isinstance(content, list | tuple) and len(content) == 3 and isinstance(content[2], _Call)):
            raise CitycastError(f"{file.name} holds neither a matrix nor [ids, {{id: index}}, matrix].")
        ids = _array(content[0]).tolist() if isinstance(content[0], _Call) else content[0]
        ids = list(map(_label, ids))
        if any(ids[int(_label(index))] != _label(name) for name, index in content[1].items()):
            raise CitycastError(f"{file.name} has a list of ids and an index of them that disagree.")
        return ids, _array(content[2]).astype(np.float64)
