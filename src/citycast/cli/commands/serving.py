"""The command that runs the service."""

import ctypes
import os
import platform
from typing import Any

from citycast.cli.commands.arguments import ModelFile

_M_ARENA_MAX = -8


def serve(model: ModelFile, *, options: dict[str, Any]) -> None:
    """Run a live forecast service, with a store for readings and a page with a map."""
    from citycast.core.devices import keep_freed_memory
    from citycast.serve import serve

    keep_freed_memory()
    if platform.libc_ver()[0] == "glibc":  # a thread's own arena would ask the system anew for each large table
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    for name in ("poll", "poll_trips"):  # other users can see a command's flags, but not its environment
        if source := os.environ.get(f"CITYCAST_{name.upper()}"):
            options[name] = [*options.get(name, []), source]
    serve(model, token=os.environ.get("CITYCAST_TOKEN") or None, **options)
