"""The flags of ``serve``."""

from pathlib import Path

from citycast.cli.flags.declared import COVARIATES, EVENTS, Flags, flag, flags_of
from citycast.io.options import ReadOptions
from citycast.io.trips import TripOptions
from citycast.report.tiles import TileSettings
from citycast.serve import create_app, serve
from citycast.serve.settings import READING_OPTIONS, ChoreSettings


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
        flag("regions", Path, "DIR", "The demand folder on whose regions to count trips. Default: the model's."),
        *flags_of(TileSettings),
        flag("poll", list[str], "SOURCE", "A file, a folder, a database or a URL to fetch readings from. Repeatable."),
        flag("poll_trips", list[str], "SOURCE", "The same, for trips."),
        *flags_of(ChoreSettings),
        *flags_of(ReadOptions, READING_OPTIONS),
        *flags_of(TripOptions, but=READING_OPTIONS),
    ]
