"""A user's files, loaded, checked and brought to the step that is to be forecast."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from citycast.core.basemap import Basemap
from citycast.core.clock import duration, parse_step, parse_zone, show
from citycast.core.data import Readings, sorted_ids
from citycast.core.errors import counted, listing
from citycast.core.notes import note
from citycast.core.places import Locations, Outlines
from citycast.core.target import Kind, Target
from citycast.core.wording import option
from citycast.datasets.geography import Geography
from citycast.datasets.protocols import splitter_named
from citycast.datasets.settings import DataSettings
from citycast.graphs.settings import EdgeSettings
from citycast.io.covariates import read_covariates
from citycast.io.events import read_events
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources
from citycast.io.readings.targets import NamedSources, read_targets
from citycast.preprocessing.cleaning import without_faults
from citycast.preprocessing.experience import fit_unseen
from citycast.preprocessing.fault_limits import fit_rules
from citycast.preprocessing.kind import infer_kind
from citycast.preprocessing.local_clock import local_zone
from citycast.preprocessing.portions import latest_portion
from citycast.preprocessing.resampling import Intervals, Resampler, resample
from citycast.preprocessing.split import Split, choose_split


@dataclass(frozen=True)
class CityData:
    """Sensors are sorted by id, so that the order of a file's columns changes nothing."""

    readings: Readings
    layout: ReadOptions
    conclusions: tuple[str, ...]
    geography: Geography
    settings: DataSettings
    order: tuple[str, ...]
    """The sensors as the files have them."""
    resamplers: tuple[Resampler, ...] = ()
    """One for each target, if the readings were resampled."""
    resampled_as: tuple[tuple[Kind, str], ...] = ()
    outlines: Outlines | None = None
    basemap: Basemap | None = None
    whole: Readings | None = None
    """All the readings, where a forecast with no fit learns its rules from only the latest."""

    @classmethod
    def load(
        cls,
        sources: NamedSources,
        graph: GraphSource | Sequence[GraphSource] | None,
        locations: Source | None,
        options: ReadOptions,
        edges: EdgeSettings,
        settings: DataSettings,
        covariates: Sources | None = None,
        remembered: ReadOptions | None = None,
    ) -> Self:
        """Read the files. ``remembered`` is the layout of an earlier model's readings."""
        parsed = read_targets(sources, options, remembered)
        geography = Geography.load(graph, locations, parsed, options, edges)
        readings = parsed.readings.select(sorted_ids(parsed.readings.ids))
        splitter = splitter_named(settings.protocol)
        zone = local_zone(readings, geography.locations, named=bool(options.timezone)) if splitter.cleans else None
        readings = replace(readings, covariates=read_covariates(covariates, parsed.layout), zone=zone)
        clock = [f"times of day are those of {zone}, where the coordinates are ({option('timezone')})"] if zone else []
        conclusions = *parsed.conclusions, *clock
        return cls(splitter.prepared(readings), parsed.layout, conclusions, geography, settings, parsed.readings.ids)

    def with_events(self, source: Source | None) -> Self:
        """With the events of this file, if there is one."""
        if source is None:
            return self
        readings = self.readings
        events = read_events(
            source, parse_zone(readings.zone) if readings.zone else readings.times.tz, self.layout.date_order
        )
        return replace(self, readings=replace(readings, events=events))

    def with_basemap(self, sources: Source | Sequence[Source] | None, otherwise: Locations | None) -> Self:
        """With the base map of these files, if there are any. ``otherwise`` stands in for its own locations."""
        if sources is None:
            return self
        from citycast.datasets.basemap import basemap_of

        places = self.geography.locations or otherwise
        return replace(self, basemap=basemap_of(sources, places and places.select(self.readings.ids), self.outlines))

    def resampled(self) -> Self:
        """The data set at the step that the settings ask for."""
        fine, settings = self.readings, self.settings
        if not settings.resample or (step := parse_step(settings.resample, "resample")) == fine.step:
            return self
        intervals = Intervals.of(fine, step)
        split = choose_split(intervals.times[intervals.listed], settings.val_from, settings.test_from)
        training = latest_portion(
            fine[: max(intervals.edges[(intervals.times < split.val_from).sum()], intervals.edges[1])]
        )
        kinds, resamplers, conclusions = self._kinds(training), [], list(self.conclusions)
        for own, (kind, _), zeros in zip(
            training.by_target(), kinds, settings.of_each("zeros", fine.targets), strict=True
        ):
            rules, unseen = fit_rules(own, kind, zeros), fit_unseen(own.mask, own.local_times, fine.step)
            resamplers.append(Resampler(fine.step, fine.ids, own.channels, rules, unseen))
            without_faults(own, rules)  # for its notes
            target = Target(own.channels[0], kind)
            how = f"{'summed' if target.summed else 'averaged'} from steps of {duration(fine.step)}"
            conclusions.append(f"the {target.noun}s are {how}, without their faults")
        coarse, said = resample(fine, resamplers, intervals.step), tuple(dict.fromkeys(conclusions))
        return replace(self, readings=coarse, conclusions=said, resamplers=tuple(resamplers), resampled_as=kinds)

    @property
    def split(self) -> Split:
        """The split that the settings give, or else the usual one."""
        return choose_split(self.readings.times[self.readings.listed], self.settings.val_from, self.settings.test_from)

    def kinds(self, training_rows: int) -> tuple[tuple[Kind, str], ...]:
        """What each target's readings are, and the reason for it."""
        return self.resampled_as or self._kinds(latest_portion(self.readings[:training_rows]))

    def _kinds(self, training: Readings) -> tuple[tuple[Kind, str], ...]:
        return tuple(
            map(infer_kind, training.by_target(), self.settings.of_each("kind", training.targets), strict=True)
        )

    def announce(self) -> None:
        """Say what was read, and how."""
        readings, layout = self.readings, self.layout
        absent = np.count_nonzero(~readings.listed)
        note(
            f"Read {f'{listing(readings.channels[: readings.targets])} at ' if layout.value_col else ''}"
            f"{counted(len(readings.ids), 'sensor')} every {duration(readings.step)} from "
            f"{show(readings.times[0])} to {show(readings.times[-1])}: {counted(readings.listed.sum(), 'step')}"
            f"{f' ({absent:,} more are absent)' if absent else ''}, "
            f"{1 - readings.counts()[readings.listed].mean() / len(readings.ids):.1%} empty."
        )
        note(f"Layout: {'; '.join(self.conclusions)}.")
