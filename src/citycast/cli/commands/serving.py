"""The command that runs the service."""

import os
from typing import Any

from citycast.cli.commands.arguments import ModelFile
from citycast.core.allocator import keep_freed_memory, share_memory_between_threads


def serve(model: ModelFile, *, options: dict[str, Any]) -> None:
    """Run a live forecast service, with a store for readings and a page with a map."""
    from citycast.serve import serve

    keep_freed_memory()
    share_memory_between_threads()
    for name in ("poll", "poll_trips"):  # other users can see a command's flags, but not its environment
        if source := os.environ.get(f"CITYCAST_{name.upper()}"):
            options[name] = [*options.get(name, []), source]
    serve(model, token=os.environ.get("CITYCAST_TOKEN") or None, **options)
