// The places on the map's canvas: sensors as dots, or regions as shapes. Each is laid out once for a view.
const GOLDEN_ANGLE = 2.39996, MOST_SPREAD = 1500;
const SIDES = new Map(Object.keys(BOUND).map((name, index) => [name, [Math.cos((index * Math.PI) / 4), Math.sin((index * Math.PI) / 4)]]));

/** The sign of a dark place, on the map and in its key. */
const crossed = (x, y, radius) => `M${x - radius},${y - radius}l${2 * radius},${2 * radius}m0,${-2 * radius}l${-2 * radius},${2 * radius}`;

function drawCross(pen, [x, y], radius) {
  const path = new Path2D(crossed(x, y, radius));
  for (const [strokeStyle, lineWidth] of [["#fff", radius], [INK, radius / 2]]) {
    Object.assign(pen, { strokeStyle, lineWidth, lineCap: "round" }).stroke(path);
  }
}

/** For each place, how many before it stand at the very same spot. */
function sharersOf(points) {
  const counts = new Map();
  return points.map((point) => counts.set(String(point), (counts.get(String(point)) ?? -1) + 1).get(String(point)));
}

class Dots {
  /** Each stands to the right of its direction of travel. One that would hide another moves to the nearest free spot. */
  constructor(places, view) {
    const { flat, direction } = places, sharers = (places.sharers ??= sharersOf(flat));
    const seen = range(flat.length).filter((place) => flat[place] && view.holds(flat[place])), isCrowded = seen.length > MOST_SPREAD;
    const radius = clamp(Math.sqrt((view.width * view.height) / Math.max(seen.length, 1)) / 12, seen.length < 500 ? 3.5 : 1.7, 8.5);
    Object.assign(this, { seen, radius, spots: new Array(flat.length), crowd: new Crowd(2 * radius + LABEL_MARGIN) });
    const spiral = (x, y, turn) => [x + 1.15 * radius * Math.sqrt(turn) * Math.cos(turn * GOLDEN_ANGLE), y + 1.15 * radius * Math.sqrt(turn) * Math.sin(turn * GOLDEN_ANGLE)];
    for (const place of seen) {
      const side = SIDES.get(direction[place]) ?? [0, 0], before = sharers[place];
      const x = view.x(flat[place][0]) + radius * side[0], y = view.y(flat[place][1]) + radius * side[1];
      const free = isCrowded ? undefined : range(8 + 4 * before).find((turn) => !this.crowd.near(spiral(x, y, turn), (before ? 1.9 : 1.2) * radius));
      this.spots[place] = spiral(x, y, free ?? 2 * before);
      if (!isCrowded || place % 3 === 0) this.crowd.add(this.spots[place]);
    }
  }

  hides(point, margin) {
    return this.crowd.near(point, this.radius + margin);
  }

  placeAt([x, y], reach = 16) {
    const away = (place) => Math.hypot(this.spots[place][0] - x, this.spots[place][1] - y);
    return this.seen[leastBy(this.seen, (place) => (away(place) <= reach ? away(place) : NaN))] ?? -1;
  }

  #disc(pen, place, radius) {
    pen.beginPath();
    pen.arc(...this.spots[place], radius, 0, 2 * Math.PI);
  }

  fill(pen, places) {
    const { radius, spots } = this, side = Math.round(2 * radius);
    Object.assign(pen, { strokeStyle: "#1d273359", lineWidth: 0.7 });
    for (const place of places) {
      if (radius < 3) {
        pen.fillRect(Math.round(spots[place][0] - radius), Math.round(spots[place][1] - radius), side, side);
        continue;
      }
      this.#disc(pen, place, radius);
      pen.fill();
      pen.stroke();
    }
  }

  outline(pen, place, room) {
    this.#disc(pen, place, this.radius + room);
    pen.stroke();
  }
}

class Shapes {
  constructor(places, view) {
    places.boxes ??= places.rings.map((rings) => boxOf(rings.flat()));
    const seen = range(places.ids.length).filter((place) => view.overlaps(places.boxes[place]));
    Object.assign(this, { seen, radius: seen.length > 2000 ? 2 : 6, spots: [], paths: [] });
    for (const place of seen) {
      this.paths[place] = new Path2D();
      for (const ring of places.rings[place]) trace(this.paths[place], view, [...ring, ring[1]]);
      this.spots[place] = view.point(places.flat[place] ?? places.rings[place][0][0]);
    }
    this.probe = document.createElement("canvas").getContext("2d");
  }

  hides() {
    return false;
  }

  placeAt(point) {
    return this.seen.findLast((place) => this.probe.isPointInPath(this.paths[place], ...point, "evenodd")) ?? -1;
  }

  fill(pen, places) {
    Object.assign(pen, { strokeStyle: "#1d273326", lineWidth: 0.7 });
    for (const place of places) {
      pen.fill(this.paths[place], "evenodd");
      if (this.radius > 2) pen.stroke(this.paths[place]);
    }
  }

  outline(pen, place) {
    pen.stroke(this.paths[place]);
  }
}
