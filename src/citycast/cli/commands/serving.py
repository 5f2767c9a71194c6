"""The command that runs the service."""

import os
from typing import Any

from citycast.cli.commands.arguments import ModelFile


def serve(model: ModelFile, *, options: dict[str, Any]) -> None:
    """Run a live forecast service, with a store for readings and a page with a map."""
    from citycast.core.devices import keep_freed_memory
    from citycast.serve import serve

    keep_freed_memory()
    serve(model, token=os.environ.get("CITYCAST_TOKEN") or None, **options)
