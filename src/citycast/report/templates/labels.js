// Names on the map that hide neither each other nor the places.
const LABEL_MARGIN = 7;

/** Points on the screen, among which the near ones are found quickly. It reaches as far as its cells are wide. */
class Crowd {
  constructor(size) {
    Object.assign(this, { size, cells: new Map() });
  }

  #cell(x, y) {
    return Math.floor(x / this.size) * 65536 + Math.floor(y / this.size);
  }

  add(point) {
    const cell = this.#cell(...point);
    if (!this.cells.get(cell)?.push(point)) this.cells.set(cell, [point]);
  }

  near([x, y], reach) {
    const own = this.#cell(x, y), isNear = (other) => (other[0] - x) ** 2 + (other[1] - y) ** 2 < reach ** 2;
    return [0, -1, 1, -65536, 65536, -65537, -65535, 65535, 65537].some((step) => this.cells.get(own + step)?.some(isNear));
  }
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
