"""Text in each encoding that is read without being named."""

import io
import random

import pytest

from citycast import CitycastError
from citycast.io.bundles import MANIFEST, folder_manifest
from citycast.io.formats import delimited, files, read_table

WESTERN = ["Straße Süd", "Café", "Ørsted", "É", "à", "São João", "m²", "°C", "€", "ÄÖÜ", "Cœur", "n°5", "Þór", "µg"]
OTHERS = ["Łódź", "Мост", "東京", "서울", "Αθήνα", "شارع", "🚲", "Đà Nẵng"]
ENCODINGS = [("cp1252", "")] + [(name, mark) for name in ("utf-8", "utf-16-le", "utf-16-be") for mark in ("", "\ufeff")]
each_encoding = pytest.mark.parametrize(("encoding", "mark"), ENCODINGS)


def decoded(content):
    return "".join(delimited._blocks(io.BytesIO(content), "r.csv", None))


def random_table(rng, words):
    """Mostly numbers, with a few words or none."""
    width, height = rng.choice([1, 2, 8, 40]), rng.choice([0, 1, 2, 30, 300])
    rows = [["time", *(f"s{column}" for column in range(width))]]
    rows += [[f"2024-03-04 {row % 24:02}:00", *(f"{rng.random():.2f}" for _ in range(width))] for row in range(height)]
    for _ in range(rng.choice([0, 1, 1, 2, 10])):
        rng.choice([rows[0], rng.choice(rows)])[rng.randint(1, width)] = rng.choice(words)
    return "\n".join(map(rng.choice(",;\t|").join, rows)) + rng.choice(["\n", ""])


@each_encoding
def test_any_table_is_decoded_to_the_text_that_was_written(encoding, mark):
    rng = random.Random(0)
    for _ in range(200):
        text = random_table(rng, WESTERN if encoding == "cp1252" else WESTERN + OTHERS)
        assert decoded((mark + text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))).encode(encoding)) == text


@each_encoding
@pytest.mark.parametrize("text", ["id,é", "time,€", "time|°C\n2024-03-04|ÄÖÜ\n"])
def test_a_tiny_file_is_decoded(encoding, mark, text):
    assert decoded((mark + text).encode(encoding)) == text


@each_encoding
@pytest.mark.parametrize("line", [0, 70_001])
def test_one_accent_in_a_large_file_is_found(encoding, mark, line):
    lines = ["2024-03-04 00:00,61.5,58.25\n"] * 80_000
    lines[line] = "time,café,b\n"
    assert decoded((mark + "".join(lines)).encode(encoding)) == "".join(lines)


@each_encoding
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_the_first_block_may_end_within_a_character(monkeypatch, encoding, mark, ending):
    text = "id,name\n" + ("1,é€é\n" if encoding == "cp1252" else "1,é€🚲\n") * 50
    for size in range(100, 130):
        monkeypatch.setattr(delimited, "BLOCK_BYTES", size)
        assert decoded((mark + text.replace("\n", ending)).encode(encoding)) == text


def test_a_first_block_of_ascii_is_taken_for_utf_8(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 100)
    text = "id,name\n" + "1,north\n" * 50 + "2,café\n"
    assert decoded(text.encode()) == text
    with pytest.raises(CitycastError, match="--encoding"):
        decoded(text.encode("cp1252"))


def test_text_that_fits_no_usual_encoding_is_refused():
    content = "id,name\n1,あ、\n".encode("shift_jis")
    with pytest.raises(CitycastError, match=r"r\.csv is not UTF-8, UTF-16 or Windows-1252 text.*--encoding"):
        read_table(files.in_memory("r.csv", content))


@each_encoding
def test_a_manifest_is_decoded_as_a_table_is(tmp_path, encoding, mark):
    (tmp_path / MANIFEST).write_bytes(f'{mark}format = 2\nreadings = ["débit.csv"]\n'.encode(encoding))
    assert folder_manifest(tmp_path).readings == ("débit.csv",)
