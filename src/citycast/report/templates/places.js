// The places, as places.py described them: what they are called, and where they lie on a flat map.
const BOUND = { N: "north", NE: "northeast", E: "east", SE: "southeast", S: "south", SW: "southwest", W: "west", NW: "northwest" };
const PROJECTION = L.Projection.SphericalMercator;
const WIDTH_OF_PLAIN_COORDINATES = 20000;

/** Metres east and north in Web Mercator, which is what tiles are in. */
function mercator(longitude, latitude) {
  const { x, y } = PROJECTION.project({ lat: latitude, lng: longitude });
  return [x, y];
}

const latLngOf = ([x, y]) => PROJECTION.unproject({ x, y });

/** West, south, east and north. */
function boxOf(points) {
  return points.reduce((box, [x, y]) => [Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y)], [Infinity, Infinity, -Infinity, -Infinity]);
}

const diagonal = ([west, south, east, north]) => Math.hypot(east - west, north - south);

class Places {
  constructor(data) {
    Object.assign(this, data);
    this.index = new Map(data.ids.map((id, place) => [id, place]));
    this.corridorOf = new Map(data.corridors.flatMap((corridor) => corridor.places.map((place) => [place, corridor])));
    if (!data.points) return;
    const placed = data.points.filter(Boolean), [west, south, east, north] = boxOf(placed);
    const scale = WIDTH_OF_PLAIN_COORDINATES / (Math.max(east - west, north - south) || 1), meridian = placed[0][1];
    /** A city on the date line stays in one piece. */
    this.flatten = (longitude, latitude) => mercator(longitude - 360 * Math.round((longitude - meridian) / 360), latitude);
    this.flat = data.points.map((point) => point && (data.projected ? [(point[0] - west) * scale, (point[1] - south) * scale] : this.flatten(point[1], point[0])));
    this.rings = data.outlines?.map((rings) => rings.map((ring) => ring.map((point) => this.flatten(...point))));
  }

  /** The points that a view of these places must take in. */
  extent(places = range(this.ids.length)) {
    return places.flatMap((place) => (this.rings?.[place].length ? this.rings[place].flat() : this.flat[place] ? [this.flat[place]] : []));
  }

  /** As in "I-5 northbound". */
  way(place) {
    const road = this.road[place], direction = this.direction[place], word = Object.hasOwn(BOUND, direction) ? `${BOUND[direction]}bound` : direction;
    return [/^(\d+|\w)$/.test(road) ? `Road ${road}` : road, word].filter(Boolean).join(" ");
  }

  /** What is known of a place besides its id. */
  about(place) {
    const name = this.name[place] !== this.ids[place] && this.name[place], near = !name && this.near?.[place];
    return [name, this.way(place), near && `near ${near}`].filter(Boolean).join(" · ");
  }

  called(place) {
    return [this.ids[place], this.about(place)].filter(Boolean).join(" · ");
  }

  coordinates(place) {
    const point = this.points?.[place];
    return !point ? "" : this.projected ? `x ${point[0]}, y ${point[1]}` : point.map((one) => one.toFixed(5)).join(", ");
  }
}
