"""The model and the tables that the service reads from disk, and whether they have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from citycast.core.data import Covariate, Event
from citycast.datasets.demand.binning import Binner
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_file import load_model
from citycast.forecasting.new_readings import covariates_for, events_for
from citycast.io.bundles import MANIFEST
from citycast.io.groups import Routes, read_groups, read_routes
from citycast.models.user_module import ModuleSource


def stamp_of(path: Path) -> str | None:
    """Text that changes whenever a file does. None while there is no such file."""
    found = path.stat() if path.exists() else None
    return found and f"{found.st_ino}-{found.st_size}-{found.st_mtime_ns}-{found.st_ctime_ns}"


@dataclass(frozen=True)
class Deployment:
    """What the files hold."""

    model: TrainedModel
    covariates: tuple[Covariate, ...]
    events: tuple[Event, ...] | None
    groups: dict[str, list[str]] | None
    routes: Routes | None
    binner: Binner | None
    """The regions of the demand folder, if one was given."""
    model_stamp: object
    """Changes whenever the model file does."""


class Files:
    """A file that changes while it is being read counts as changed again."""

    def __init__(
        self,
        model: Path,
        covariates: Sequence[Path],
        tables: Mapping[str, Path],
        device: str,
        module: ModuleSource | None,
    ) -> None:
        """The ``tables`` are any of ``events``, ``groups``, ``routes`` and ``regions``."""
        self.model, self.covariates, self.tables = model, covariates, tables
        self.device, self.module = device, module
        self._seen: list[object] = []

    def _stamps(self) -> list[object]:
        paths = self.model, *self.covariates, *self.tables.values()
        return [stamp_of(path / MANIFEST if (path / MANIFEST).is_file() else path) for path in paths]

    @property
    def changed(self) -> bool:
        """Whether a file has changed since ``load`` was last called, even if that failed."""
        return self._stamps() != self._seen

    def load(self) -> Deployment:
        """Read them all."""
        self._seen = self._stamps()
        model = load_model(self.model, self.device, self.module)
        events, groups, routes, regions = map(self.tables.get, ("events", "groups", "routes", "regions"))
        return Deployment(
            model,
            covariates_for(model, self.covariates) if self.covariates else (),
            events_for(model, events, model.trained.split.val_from.tz) if events else None,
            read_groups(groups) if groups else None,
            read_routes(routes) if routes else None,
            Binner.of(regions) if regions else None,
            self._seen[0],
        )
