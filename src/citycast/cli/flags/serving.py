"""The flags of ``serve``."""

from pathlib import Path

from citycast.cli.flags.declared import COVARIATES, EVENTS, Flags, flag, flags_of
from citycast.report.tiles import TileSettings
from citycast.serve import create_app, serve


def serving_flags() -> Flags:
    usual = serve.__kwdefaults__ | create_app.__kwdefaults__  # type: ignore[operator]
    return [
        flag("host", str, "ADDRESS", f"Where to listen. Any but {usual['host']} needs CITYCAST_TOKEN to be set."),
        flag("port", int, "N", f"Default: {usual['port']}."),
        flag("store", Path, "FILE", "The SQLite file for readings. Default: the model's name, ending in .sqlite."),
        flag("keep_days", float, "DAYS", "Delete older readings; the store remembers this. 0 keeps all, as at first."),
        flag("max_body", float, "MB", f"The largest request. Default: {usual['max_body']}."),
        flag("device", str, "NAME", f"Where the network runs. Default: {usual['device']}."),
        COVARIATES,
        EVENTS,
        flag("groups", Path, "FILE", "The groups that ?groups=true totals over: id, group."),
        flag("routes", Path, "FILE", "The routes that ?routes=true drives: route, id, and perhaps length."),
        *flags_of(TileSettings),
    ]
