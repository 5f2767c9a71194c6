"""The model and the tables that the service reads from disk, and whether they have changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from citycast.core.data import Covariate, Event
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_file import load_model
from citycast.forecasting.new_readings import covariates_for, events_for
from citycast.io.groups import Routes, read_groups, read_routes
from citycast.models.user_module import ModuleSource


@dataclass(frozen=True)
class Deployment:
    """What the files hold."""

    model: TrainedModel
    covariates: tuple[Covariate, ...]
    events: tuple[Event, ...] | None
    groups: dict[str, list[str]] | None
    routes: Routes | None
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
        """The ``tables`` are any of ``events``, ``groups`` and ``routes``."""
        self.model, self._covariates, self._tables = model, covariates, tables
        self._device, self._module = device, module
        self._seen: list[object] = []

    def _stamps(self) -> list[object]:
        paths = self.model, *self._covariates, *self._tables.values()
        found = (path.stat() if path.exists() else None for path in paths)
        return [one and (one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in found]

    @property
    def changed(self) -> bool:
        """Whether a file has changed since ``load`` was last called, even if that failed."""
        return self._stamps() != self._seen

    def load(self) -> Deployment:
        """Read them all."""
        self._seen = self._stamps()
        model = load_model(self.model, self._device, self._module)
        events, groups, routes = map(self._tables.get, ("events", "groups", "routes"))
        return Deployment(
            model,
            covariates_for(model, self._covariates) if self._covariates else (),
            events_for(model, events, model.trained.split.val_from.tz) if events else None,
            read_groups(groups) if groups else None,
            read_routes(routes) if routes else None,
            self._seen[0],
        )
