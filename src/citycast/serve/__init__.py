"""The live service. docs/service.md describes what it answers."""

import gc
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citycast.core.clock import parse_step
from citycast.core.errors import CitycastError, require
from citycast.core.notes import note
from citycast.core.settings import build
from citycast.core.wording import option
from citycast.io.tables import one_or_many
from citycast.report.tiles import OSM_TILES, TileSettings
from citycast.serve.settings import ChoreSettings

if TYPE_CHECKING:
    from fastapi import FastAPI

    from citycast.models.user_module import ModuleSource

_SECONDS_OF_A_TURN = 0.0002
"""How long a thread may keep Python to itself. A post waits for that each time that it reads or writes."""


def create_app(
    model: str | os.PathLike[str],
    *,
    store: str | os.PathLike[str] | None = None,
    token: str | None = None,
    covariates: Sequence[str | os.PathLike[str]] = (),
    events: str | os.PathLike[str] | None = None,
    groups: str | os.PathLike[str] | None = None,
    routes: str | os.PathLike[str] | None = None,
    regions: str | os.PathLike[str] | None = None,
    keep_days: float | None = None,
    max_body: float = 32,
    device: str = "cpu",
    module: ModuleSource | None = None,
    tiles: str | None = OSM_TILES,
    tiles_credit: str | None = None,
    poll: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    poll_trips: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    poll_every: str = "30s",
    retrain: str | None = None,
    retrain_time_limit: float | None = None,
    **reading: Any,
) -> FastAPI:
    """The service as an ASGI application. Without a token it answers only clients on this machine.

    A model that is a module of your own needs that ``module`` again. Further keywords, such as ``query``, say how the
    sources to ``poll`` are read.
    """
    require("serve", "fastapi", "uvicorn", "prometheus_client")
    from citycast.serve.app import build_app
    from citycast.serve.chores import Chores
    from citycast.serve.files import Files
    from citycast.serve.guard import check_token
    from citycast.serve.polling.setup import pollers_of
    from citycast.serve.retraining.retrainer import Retrainer
    from citycast.serve.service import Service

    check_token(token)
    if not ((keep_days is None or 0 <= keep_days <= 36_500) and 0 < max_body <= 4096):
        raise CitycastError(
            f"{option('keep_days')} must be from 0 to 36,500, and {option('max_body')} above 0 and at most 4,096."
        )
    offered = build(TileSettings, {"tiles": tiles, "tiles_credit": tiles_credit})
    asked = build(
        ChoreSettings, {"poll_every": poll_every, "retrain": retrain, "retrain_time_limit": retrain_time_limit}
    )
    named = {"events": events, "groups": groups, "routes": routes, "regions": regions}
    tables = {name: Path(one) for name, one in named.items() if one}
    files, most_bytes = Files(Path(model), list(map(Path, covariates)), tables, device, module), int(max_body * 2**20)
    service = Service(files, Path(store or Path(model).with_suffix(".sqlite")), keep_days)
    try:
        seconds = parse_step(asked.poll_every).total_seconds()
        pollers = pollers_of(service, one_or_many(poll), one_or_many(poll_trips), reading, seconds, most_bytes)
        retrainer = Retrainer(service, asked.retrain, asked.retrain_time_limit) if asked.retrain else None
        return build_app(service, Chores(pollers, retrainer), token, most_bytes, offered)
    except Exception:
        service.store.close()
        raise


def serve(
    model: Path, *, host: str = "127.0.0.1", port: int = 8000, token: str | None = None, **options: object
) -> None:
    """Answer until stopped."""
    require("serve", "fastapi", "uvicorn", "prometheus_client")
    import uvicorn

    from citycast.serve.guard import is_loopback

    if not (token or is_loopback(host)):
        raise CitycastError(
            f"{option('host')} {host} is open to other machines, so it needs a token. Set CITYCAST_TOKEN."
        )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise CitycastError(
            f"Cannot listen on {host}, port {port}: {error}. Give another {option('port')} or {option('host')}."
        ) from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        app = create_app(model, token=token, **options)  # type: ignore[arg-type]
        note(f"Serving {model} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        gc.freeze()  # to look through all that was imported would hold up the requests for a tenth of a second
        sys.setswitchinterval(_SECONDS_OF_A_TURN)
        config = uvicorn.Config(app, log_level="warning", server_header=False)
        uvicorn.Server(config).run([listener])
