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
const LABEL_MARGIN = 7, MOST_TRIED = 600;

function trace(pen, view, points) {
  points.forEach((point, index) => pen[index ? "lineTo" : "moveTo"](view.x(point[0]), view.y(point[1])));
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
    Object.assign(pen, { lineJoin: "round", lineCap: "round", ...style });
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
    for (const { name, points } of [...byLength("corridor"), ...byLength("gap"), ...byLength("motorway")]) labels.shield(name, points.map(view.point));
    ["town", "district"].forEach(atPoints);
    ["main road", "river", "street"].forEach(alongLines);
    atPoints("spot");
    return labels.placed.map(({ name }) => name);
  }
}

const diagonal = ([west, south, east, north]) => Math.hypot(east - west, north - south);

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

/** Names on a canvas, each of which takes up a row of circles. */
class Labels {
  constructor(pen, view, dots) {
    Object.assign(this, { pen, view, dots, placed: [], family: getComputedStyle(document.body).fontFamily, taken: new Crowd(4 * LABEL_MARGIN) });
    Object.assign(pen, { textAlign: "center", textBaseline: "middle", lineJoin: "round" });
  }

  #width(name, font) {
    this.pen.font = `${font} ${this.family}`;
    return this.pen.measureText(name).width;
  }

  #claims(name, [x, y], width, angle, margin) {
    const count = Math.ceil(width / LABEL_MARGIN) + 1, along = (index) => (index / (count - 1) - 0.5) * width;
    const circles = range(count).map((index) => [x + along(index) * Math.cos(angle), y + along(index) * Math.sin(angle)]);
    const isFree = (one) => this.view.shows(one, LABEL_MARGIN) && !this.taken.near(one, margin) && !this.dots?.hides(one, LABEL_MARGIN);
    if (!circles.every(isFree) || this.placed.some((one) => one.name === name && Math.hypot(one.x - x, one.y - y) < 260)) return false;
    circles.forEach((one) => this.taken.add(one));
    return this.placed.push({ name, x, y });
  }

  #write(name, [x, y], angle, fillStyle) {
    const { pen } = this;
    pen.save();
    pen.translate(x, y);
    pen.rotate(angle);
    Object.assign(pen, { fillStyle, strokeStyle: "#fff", lineWidth: 3 });
    pen.strokeText(name, 0, 0);
    pen.fillText(name, 0, 0);
    pen.restore();
  }

  at(name, [x, y], font) {
    const width = this.#width(name, font), spot = [0, -14, 14].map((down) => [x, y + down]).find((one) => this.#claims(name, one, width, 0, 4 * LABEL_MARGIN));
    if (spot) this.#write(name, spot, 0, INK);
  }

  /** Points along a line on the screen, from its middle outwards, each with the line's direction there. */
  #stations(points) {
    const found = points.slice(1).flatMap(([x, y], index) => {
      const [fromX, fromY] = points[index], count = Math.min(Math.ceil(Math.hypot(x - fromX, y - fromY) / 30), 400), angle = Math.atan((y - fromY) / (x - fromX)) || 0;
      return range(count).map((part) => ({ spot: [fromX + ((x - fromX) * (part + 0.5)) / count, fromY + ((y - fromY) * (part + 0.5)) / count], angle }));
    }).filter(({ spot }) => this.view.shows(spot, 0));
    const stride = Math.ceil(found.length / 12), few = found.filter((_, index) => index % stride === 0);
    return range(few.length).sort((a, b) => Math.abs(a - few.length / 2) - Math.abs(b - few.length / 2)).map((index) => few[index]);
  }

  along(name, points) {
    const width = this.#width(name, "10.5px");
    if (diagonal(boxOf(points)) < width) return;
    const found = this.#stations(points).find(({ spot, angle }) => this.#claims(name, spot, width, angle, 3 * LABEL_MARGIN));
    if (found) this.#write(name, found.spot, found.angle, "#2f3944");
  }

  /** A road's number in a box, on the road or else beside it. */
  shield(name, points) {
    const { pen } = this, width = this.#width(name, "700 11px") + 10;
    const beside = ({ spot: [x, y], angle }) => [0, 1, -1].map((side) => [x + side * (16 + width / 2) * Math.sin(angle), y - side * 24 * Math.cos(angle)]);
    const spot = this.#stations(points).flatMap(beside).find((one) => this.#claims(name, one, width, 0, 4 * LABEL_MARGIN));
    if (!spot) return;
    pen.beginPath();
    pen.roundRect(spot[0] - width / 2, spot[1] - 9, width, 18, 4);
    pen.fillStyle = "#4a5866";
    pen.fill();
    pen.fillStyle = "#fff";
    pen.fillText(name, spot[0], spot[1] + 0.5);
  }
}
