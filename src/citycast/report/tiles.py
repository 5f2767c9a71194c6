"""The web tiles that a page's viewer may turn on."""

import re
from typing import Any

from pydantic import field_validator

from citycast.core.basemap import OSM_CREDIT
from citycast.core.settings import SettingsGroup, setting

OSM_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
_ADDRESS = re.compile(r"(https?://([\w.-]+)(:\d{1,5})?)/[!-~]*", re.ASCII)


class TileSettings(SettingsGroup):
    """Where the tiles come from. A page asks for none until its viewer turns them on."""

    tiles: str | None = setting(OSM_TILES, "The web tiles that a viewer may turn on, or none.", "URL")
    tiles_credit: str | None = setting(None, "The credit that those tiles need.", "TEXT")

    @field_validator("tiles")
    @classmethod
    def _is_a_pattern(cls, tiles: str | None) -> str | None:
        if tiles is not None and not (
            _ADDRESS.fullmatch(tiles) and {*re.findall(r"\{(.*?)\}", tiles)} == {"z", "x", "y"}
        ):
            raise ValueError("it should be none, or an address like https://example.org/{z}/{x}/{y}.png")
        return tiles

    def for_a_page(self) -> dict[str, Any] | None:
        """The pattern of their addresses, the origin that the page must allow, its host, and the credit."""
        if not (match := _ADDRESS.fullmatch(self.tiles or "")):
            return None
        credit = self.tiles_credit or (OSM_CREDIT if self.tiles == OSM_TILES else f"Tiles: {match[2]}")
        return {"url": self.tiles, "origin": match[1], "host": match[2], "credit": credit}
