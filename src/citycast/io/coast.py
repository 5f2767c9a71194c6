"""The sea, from a coastline that has the land on its left."""

import numpy as np
import shapely

from citycast.core.data import Array

_BESIDE = 1e-7
"""In degrees, about a centimetre."""
_SURE = 0.9


def sea_within(frame: shapely.Polygon, pieces: Array) -> Array:
    """The polygons of water, from (piece, 2 ends, 2) straight pieces of coast. One that is in doubt is left out."""
    coasts = shapely.get_parts(shapely.line_merge(shapely.multilinestrings(shapely.linestrings(pieces))))
    ends = shapely.get_parts(shapely.boundary(coasts))
    # Where an extract cuts the coast off short of the frame, it is taken straight on to there, and a little beyond.
    closing = shapely.shortest_line(ends[shapely.contains(frame, ends)], frame.buffer(100 * _BESIDE).boundary)
    faces = shapely.polygonize(shapely.get_parts(shapely.union_all([*coasts, *closing, frame.boundary])))
    faces = shapely.get_parts(faces)
    along = pieces[:, 1] - pieces[:, 0]
    lengths = np.hypot(*along.T)
    right = _BESIDE * np.c_[along[:, 1], -along[:, 0]] / np.maximum(lengths, _BESIDE)[:, None]

    def shore(side: int) -> Array:
        """The length of coast that has each face on this side."""
        beside = shapely.points(pieces.mean(axis=1) + side * right)
        face, piece = shapely.STRtree(beside).query(faces, "contains")
        return np.bincount(face, lengths[piece], len(faces))

    wet, dry = shore(1), shore(-1)
    return faces[wet > _SURE * (wet + dry)]
