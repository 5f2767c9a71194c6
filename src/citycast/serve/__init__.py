"""The live service. docs/service.md describes what it answers."""

import os
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from citycast.core.errors import CitycastError, require
from citycast.core.notes import note
from citycast.core.settings import build
from citycast.core.wording import option
from citycast.report.tiles import OSM_TILES, TileSettings

if TYPE_CHECKING:
    from fastapi import FastAPI

    from citycast.models.user_module import ModuleSource


def create_app(
    model: str | os.PathLike[str],
    *,
    store: str | os.PathLike[str] | None = None,
    token: str | None = None,
    covariates: Sequence[str | os.PathLike[str]] = (),
    events: str | os.PathLike[str] | None = None,
    groups: str | os.PathLike[str] | None = None,
    routes: str | os.PathLike[str] | None = None,
    keep_days: float | None = None,
    max_body: float = 32,
    device: str = "cpu",
    module: ModuleSource | None = None,
    tiles: str | None = OSM_TILES,
    tiles_credit: str | None = None,
) -> FastAPI:
    """The service as an ASGI application. Without a token it answers only clients on this machine.

    A model that is a module of your own needs that ``module`` again.
    """
    require("serve", "fastapi", "uvicorn", "prometheus_client")
    from citycast.serve.app import build_app
    from citycast.serve.files import Files
    from citycast.serve.guard import check_token
    from citycast.serve.service import Service

    check_token(token)
    if not ((keep_days is None or 0 <= keep_days <= 36_500) and 0 < max_body <= 4096):
        raise CitycastError(
            f"{option('keep_days')} must be from 0 to 36,500, and {option('max_body')} above 0 and at most 4,096."
        )
    offered = build(TileSettings, {"tiles": tiles, "tiles_credit": tiles_credit})
    store = Path(store or Path(model).with_suffix(".sqlite"))
    tables = {name: Path(one) for name, one in (("events", events), ("groups", groups), ("routes", routes)) if one}
    files, most_bytes = Files(Path(model), list(map(Path, covariates)), tables, device, module), int(max_body * 2**20)
    return build_app(Service(files, store, keep_days), token, most_bytes, offered)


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
        config = uvicorn.Config(app, log_level="warning", server_header=False)
        uvicorn.Server(config).run([listener])
