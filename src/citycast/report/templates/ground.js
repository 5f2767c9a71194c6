// What lies under and over the places: the base map, or else the roads that the sensors stand on; and their names.
const GROUND = { blank: "#f3f4f2", aroundAreas: "#d3e2ec", area: "#f8f7f4", park: "#dbe8d2", water: "#b9d5e8" };
const STROKES = {
  // Colour, and width in metres but within these pixels; and the pixels a metre from which it is drawn, and named.
  river: ["#a9c9de", 10, 1, 4, 0, 0.03],
  railway: ["#c4c2cc", 3, 0.7, 1.5, 0.004, Infinity],
  street: ["#d6d4ce", 9, 0.5, 8, 0.008, 0.1],
  "main road": ["#c6c2b8", 16, 0.9, 11, 0, 0.04],
  motorway: ["#b3aa98", 24, 1.6, 13, 0, 0],
};
const NAMES = { town: ["700 13px", 0], district: ["11px", 0.003], spot: ["italic 11px", 0.12] };
const FINEST_PIXELS = 3, MOST_TRIED = 600, MOST_SHIELDS_TRIED = 40;

function trace(pen, view, points) {
  let [lastX, lastY] = view.point(points[0]);
  pen.moveTo(lastX, lastY);
  for (let at = 1; at < points.length; at++) {
    const x = view.x(points[at][0]), y = view.y(points[at][1]);
    if (at < points.length - 1 && Math.abs(x - lastX) + Math.abs(y - lastY) < FINEST_PIXELS) continue;
    pen.lineTo((lastX = x), (lastY = y));
  }
}

class Ground {
  constructor(places) {
    this.layers = new Map();
    const { basemap } = places;
    let [longitude, latitude, at] = [0, 0, 0];
    basemap?.sizes.forEach((size, path) => {
      const points = range(size).map(() => places.flatten((longitude += basemap.moves[at++]) / basemap.scale, (latitude += basemap.moves[at++]) / basemap.scale));
      this.#add(basemap.layerNames[basemap.layers[path]], points, basemap.names[path]);
    });
    if (["street", "main road", "motorway"].some((layer) => this.layers.has(layer))) return;
    for (const road of places.roads) {
      for (const { members, isGap } of stretchesOf(road)) {
        this.#add(isGap ? "gap" : "corridor", members.map((place) => places.flat[place]), places.road[members[0]]);
      }
    }
  }

  #add(layer, points, name) {
    if (!this.layers.has(layer)) this.layers.set(layer, []);
    this.layers.get(layer).push({ points, name, box: boxOf(points) });
  }

  /** The named paths, for searching. */
  get named() {
    return [...this.layers].flatMap(([layer, paths]) => (["corridor", "gap"].includes(layer) ? [] : paths.filter(({ name }) => name).map((path) => ({ ...path, layer }))));
  }

  #within(layer, view) {
    return this.layers.get(layer)?.filter(({ box }) => view.overlaps(box)) ?? [];
  }

  #stroke(pen, view, layer, style) {
    Object.assign(pen, { lineJoin: "bevel", lineCap: "round", ...style });
    for (const { points } of this.#within(layer, view)) {
      pen.beginPath();
      trace(pen, view, points);
      pen.stroke();
    }
  }

  drawLand(pen, view) {
    pen.fillStyle = this.layers.has("area") ? GROUND.aroundAreas : GROUND.blank;
    pen.fillRect(0, 0, view.width, view.height);
    for (const layer of ["area", "park", "water"]) {
      pen.beginPath();
      for (const { points } of this.#within(layer, view)) trace(pen, view, points);
      pen.fillStyle = GROUND[layer];
      pen.fill();
      if (layer === "area") this.#stroke(pen, view, layer, { strokeStyle: "#d5d5d2", lineWidth: 0.7 });
    }
  }

  /** Over coloured regions they are drawn thin and clear. */
  drawRoads(pen, view, areOverRegions) {
    for (const [layer, [colour, metres, least, most, from]] of Object.entries(STROKES)) {
      const width = clamp(metres * view.scale, least, most);
      const style = areOverRegions ? { strokeStyle: "#3c424838", lineWidth: Math.max(width / 2, 0.5) } : { strokeStyle: colour, lineWidth: width };
      if (view.scale >= from) this.#stroke(pen, view, layer, style);
    }
    const lineWidth = this.layers.get("corridor")?.length > 100 ? 1.5 : 4;
    this.#stroke(pen, view, "corridor", { strokeStyle: "#b9bec4", lineWidth });
    pen.setLineDash([2, 6]);
    this.#stroke(pen, view, "gap", { strokeStyle: "#b9bec4", lineWidth: lineWidth / 2 });
    pen.setLineDash([]);
  }

  /** The more telling names first, each where it hides no other and none of the dots. Gives those that found room. */
  drawNames(pen, view, dots) {
    const labels = new Labels(pen, view, dots);
    const byLength = (layer) => this.#within(layer, view).filter(({ name }) => name).sort((a, b) => diagonal(b.box) - diagonal(a.box)).slice(0, MOST_TRIED);
    const atPoints = (layer) => {
      if (view.scale < NAMES[layer][1]) return;
      for (const { name, points } of this.#within(layer, view).slice(0, MOST_TRIED)) labels.at(name, view.point(points[0]), NAMES[layer][0]);
    };
    const alongLines = (layer) => view.scale >= STROKES[layer][5] && byLength(layer).forEach(({ name, points }) => labels.along(name, points.map(view.point)));
    for (const { name, points } of [...byLength("corridor"), ...byLength("gap"), ...byLength("motorway")].slice(0, MOST_SHIELDS_TRIED)) labels.shield(name, points.map(view.point));
    ["town", "district"].forEach(atPoints);
    ["main road", "river", "street"].forEach(alongLines);
    atPoints("spot");
    return labels.placed.map(({ name }) => name);
  }
}

/** A road's runs of sensors, and the gaps between them that are too long to say where the road goes. */
function stretchesOf({ places, along }) {
  const gaps = along.slice(1).map((one, index) => one - along[index]), sizes = gaps.filter(Boolean).sort((a, b) => a - b);
  const longest = 6 * sizes[Math.floor(0.75 * sizes.length)], found = [{ members: [places[0]] }];
  gaps.forEach((gap, index) => {
    if (gap > longest) found.push({ members: places.slice(index, index + 2), isGap: true }, { members: [] });
    found.at(-1).members.push(places[index + 1]);
  });
  return found;
}
