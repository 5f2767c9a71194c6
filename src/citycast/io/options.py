"""What a user can say about a table of readings."""

from typing import Any, Literal

from pydantic import field_validator

from citycast.section import Section


class ReadOptions(Section):
    """Overrides for what is otherwise concluded from the table, described in docs/readings.md."""

    time_col: str | None = None
    id_col: tuple[str, ...] = ()
    value_col: str | None = None
    input_col: tuple[str, ...] | None = None
    start: str | None = None
    freq: str | None = None
    timezone: str | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("id_col", "input_col", mode="before")
    @classmethod
    def _one_or_many(cls, names: Any) -> Any:
        return (names,) if isinstance(names, str) else names
