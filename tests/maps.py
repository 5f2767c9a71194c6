"""A small made-up town around ``samples.places``, as map files and as labelled locations."""

import json

import numpy as np
import pandas as pd

import samples

WAYS = [
    ({"highway": "motorway", "ref": "I 5;US 1", "name": "Coast Freeway"}, [(-118.0, 33.99), (-118.0, 34.06)]),
    ({"highway": "residential", "name": "Mill Street"}, [(-118.01, 34.025), (-117.99, 34.025)]),
    ({"highway": "residential", "name": "Mill Street"}, [(-117.99, 34.025), (-117.97, 34.025)]),
    ({"highway": "footway", "name": "Secret Path"}, [(-118.01, 34.03), (-117.99, 34.03)]),
    ({"highway": "primary", "name": "Far Road"}, [(-110.0, 34.0), (-110.0, 34.1)]),
    ({"natural": "coastline"}, [(-118.012, 34.055), (-118.012, 33.995)]),
    (
        {"natural": "water", "name": "Swan Lake"},
        [(-117.98, 34.0), (-117.97, 34.0), (-117.97, 34.01), (-117.98, 34.01), (-117.98, 34.0)],
    ),
]


def extract(path):
    """The sea is in the west, and its coast stops short of the extract's bounds."""
    nodes = {point: number for number, point in enumerate(dict.fromkeys(p for _, own in WAYS for p in own), 1)}
    text = '<osm version="0.6"><bounds minlon="-118.03" minlat="33.98" maxlon="-117.96" maxlat="34.07"/>'
    text += "".join(f'<node id="{number}" lon="{lon}" lat="{lat}"/>' for (lon, lat), number in nodes.items())
    text += '<node id="99" lon="-117.981" lat="34.049"><tag k="place" v="suburb"/><tag k="name" v="Old Town"/></node>'
    for number, (tags, points) in enumerate(WAYS, 1):
        text += f'<way id="{number}">' + "".join(f'<nd ref="{nodes[point]}"/>' for point in points)
        text += "".join(f'<tag k="{key}" v="{value}"/>' for key, value in tags.items()) + "</way>"
    return samples.write(path, text + "</osm>")


def geojson(path, *features):
    """Each feature is its properties, its geometry's type and its coordinates."""
    listed = [
        {"type": "Feature", "properties": properties, "geometry": {"type": kind, "coordinates": points}}
        for properties, kind, points in features
    ]
    return samples.write(path, json.dumps({"type": "FeatureCollection", "features": listed}))


def labelled(ids=samples.IDS):
    """All on one southbound road, a kilometre apart, and in another order than their ids."""
    order = np.array([3, 0, 5, 1, 4, 2])
    names = ["Harbour Gate", "Río Bridge", "Airport", "Stadium", "Mill Junction", "Quarry"]
    return pd.DataFrame(
        {"id": ids, "name": names, "road": "I-5", "direction": "southbound", "lat": 34 + order / 100, "lon": -118.0}
    )
