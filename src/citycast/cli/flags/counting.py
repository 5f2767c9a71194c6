"""The flags of ``demand``."""

from pathlib import Path

from citycast.cli.flags.declared import Flags, flag, flags_of


def counting_flags() -> Flags:
    from citycast.datasets.demand.counting import GROUPS

    return [
        *(one for group in GROUPS for one in flags_of(group)),
        flag("zones", Path, "FILE", "Use these polygons as regions: GeoJSON or a shapefile."),
        flag("regions", Path, "DIR", "Use the regions, step and graphs of a folder that demand wrote."),
        flag("poi", Path, "FILE", "Points of interest: CSV, GeoJSON, a shapefile or an OpenStreetMap extract."),
        flag("transport", list[Path], "FILE", "Lines: GeoJSON, a shapefile or an OpenStreetMap extract. Repeatable."),
    ]
