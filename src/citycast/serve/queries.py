"""What the query of a request may ask of a forecast."""

from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any

import pandas as pd
from fastapi import Query, Request
from pydantic import ConfigDict, Field

from citycast.core.errors import CitycastError, unknown
from citycast.core.settings import build
from citycast.decisions.questions import Questions
from citycast.decisions.settings import QuestionSettings
from citycast.io.groups import read_groups, read_routes
from citycast.io.trips import TripOptions
from citycast.serve.demand_tables import Counted
from citycast.serve.files import Deployment

_ALIKE = 0.8
AllowUnknown = Annotated[bool, Query(description="Accept ids that are not in the model.")]
_WHICH_TABLE = "The body is a demand folder's table of these: demand.csv has pickups."
Counts = Annotated[Counted | None, Query(description=_WHICH_TABLE)]
UnitCheck = Annotated[bool, Query(description="Refuse readings that seem to be in another unit than the model's.")]


def _meaning(name: str) -> Any:
    return Query(description=QuestionSettings.model_fields[name].description)


@dataclass(frozen=True)
class Asked:
    """Its fields are the query's parameters."""

    quantiles: Annotated[str | None, Query(description="Levels such as 0.05,0.95, or none. Default: the model's.")] = (
        None
    )
    horizon: Annotated[str | None, Query(description="Steps, or a duration such as 1d. Default: the model's.")] = None
    groups: Annotated[bool, Query(description="Total over the groups that serve was given.")] = False
    routes: Annotated[bool, Query(description="Give the minutes to drive the routes that serve was given.")] = False
    per: Annotated[str | None, _meaning("per")] = None
    below: Annotated[list[float] | None, _meaning("below")] = None
    above: Annotated[list[float] | None, _meaning("above")] = None
    samples: Annotated[int | None, _meaning("samples")] = None
    why: Annotated[bool, _meaning("why")] = False

    def questions(self, deployment: Deployment, tables: Mapping[str, pd.DataFrame]) -> Questions:
        """With the groups and the routes among a body's tables, or else those of the service's files."""
        settings = build(QuestionSettings, {name: getattr(self, name, None) for name in QuestionSettings.model_fields})
        routes = (
            read_routes(tables["routes"]) if "routes" in tables else _served("routes", self.routes, deployment.routes)
        )
        return Questions(settings, groups_for(self.groups, deployment, tables), routes)


class TripQuery(TripOptions):
    """Its fields are the parameters of a post of trips."""

    model_config = ConfigDict(defer_build=False)

    until: str | None = Field(None, description="All trips that start before this time have now been sent.")
    withdraw: bool = Field(False, description="Take these trips out of the counts.")
    counts: Counted | None = Field(None, description=_WHICH_TABLE)


async def refuse_misspelt_parameters(request: Request) -> None:
    """One that is nearly the route's own would silently do nothing. Others, such as a proxy's key, are passed over."""
    if not request.query_params:
        return
    operation = request.app.openapi()["paths"].get(request.scope["route"].path, {}).get(request.method.lower(), {})
    known = [one["name"] for one in operation.get("parameters", ())]
    for name in request.query_params:
        if name not in known and get_close_matches(name.lower(), known, cutoff=_ALIKE):
            raise unknown("query parameter", name, known)


def groups_for(asked: bool, deployment: Deployment, tables: Mapping[str, pd.DataFrame]) -> dict[str, list[str]] | None:
    """Those among a body's tables; or else those of the service's file, if they are asked for."""
    return read_groups(tables["groups"]) if "groups" in tables else _served("groups", asked, deployment.groups)


def _served[T](name: str, asked: bool, content: T | None) -> T | None:
    if asked and content is None:
        raise CitycastError(f'The service has no {name}. Give serve --{name} FILE, or post them in JSON as "{name}".')
    return content if asked else None
