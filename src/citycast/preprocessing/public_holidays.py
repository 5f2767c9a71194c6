"""A place's public holidays, as the ``holidays`` package has them."""

from functools import cache
from typing import Any

from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option


@cache
def holidays_of(place: str, year: int) -> Any:
    """The holidays of a country such as 'FR', or of a part of one such as 'US-CA' or 'DE-Augsburg', in any case."""
    import holidays

    country, _, part = place.partition("-")
    try:
        whole = holidays.country_holidays(country.upper(), years=year)
    except NotImplementedError:
        raise CitycastError(
            f"{option('holidays')} {place!r} is not a known place. Give an ISO 3166 code such as FR, US or AU-VIC."
        ) from None
    if not part:
        return whole
    parts = {name.casefold(): name for name in (*whole.subdivisions, *whole.subdivisions_aliases)}
    if part.casefold() not in parts:
        known = f"has {listing(whole.subdivisions, 80)}" if parts else "has no parts with holidays of their own"
        raise CitycastError(f"{option('holidays')} {place!r} is not a known place. {country.upper()} {known}.")
    return holidays.country_holidays(country.upper(), subdiv=parts[part.casefold()], years=year)
