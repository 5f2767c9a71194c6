// Sensors and their graph, or regions, on a canvas that can be dragged and zoomed.
class CityMap {
  constructor(canvas, onPick, describe) {
    Object.assign(this, { canvas, zoom: 1, pan: [0, 0] });
    let last = null, moved = 0;
    canvas.onpointerdown = (event) => { [last, moved] = [event, 0]; };
    canvas.onpointerleave = () => { [last, byId("tip").hidden] = [null, true]; };
    canvas.onpointerup = (event) => {
      const place = last && moved < 5 ? this.placeAt(event.offsetX, event.offsetY) : -1;
      last = null;
      if (place >= 0) onPick(place);
    };
    canvas.onpointermove = (event) => {
      const tip = byId("tip"), place = last ? -1 : this.placeAt(event.offsetX, event.offsetY);
      tip.hidden = place < 0;
      if (place >= 0) {
        tip.textContent = describe(place);
        tip.style.left = `${Math.min(event.offsetX + 12, canvas.clientWidth - tip.offsetWidth - 4)}px`;
        tip.style.top = `${Math.max(event.offsetY - 32, 2)}px`;
      }
      if (!last) return;
      const by = [event.clientX - last.clientX, event.clientY - last.clientY];
      [last, moved, this.pan] = [event, moved + Math.hypot(...by), [this.pan[0] + by[0], this.pan[1] + by[1]]];
      this.draw();
    };
    canvas.ondblclick = (event) => this.zoomBy(2, event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2);
    byId("zoom-in").onclick = () => this.zoomBy(1.6);
    byId("zoom-out").onclick = () => this.zoomBy(1 / 1.6);
    new ResizeObserver(() => this.colours && this.draw()).observe(canvas);
  }

  load(map) {
    this.map = map;
    const corners = [...map.points.filter(Boolean), ...(map.outlines ?? []).flat(2)];
    const extreme = (axis, pick) => corners.reduce((best, point) => pick(best, point[axis]), corners[0][axis]);
    this.bounds = [0, 1].map((axis) => [extreme(axis, Math.min), extreme(axis, Math.max)]);
    this.shapes = map.outlines?.map((rings) => new Path2D(rings.map((ring) => `M${ring.join("L")}Z`).join("")));
  }

  zoomBy(factor, x = 0, y = 0) {
    factor = Math.min(Math.max(this.zoom * factor, 1), 500) / this.zoom;
    this.zoom *= factor;
    this.pan = this.zoom < 1.01 ? [0, 0] : [(this.pan[0] - x) * factor + x, (this.pan[1] - y) * factor + y];
    this.draw();
  }

  /** A place's position on the canvas. */
  at(place) {
    const [x, y] = this.map.points[place];
    return [this.left + x * this.scale, this.top - y * this.scale];
  }

  placeAt(x, y) {
    if (this.shapes) {
      const pen = this.canvas.getContext("2d"), point = [(x - this.left) / this.scale, (this.top - y) / this.scale];
      pen.resetTransform();
      return this.shapes.findIndex((shape) => pen.isPointInPath(shape, ...point, "evenodd"));
    }
    let [best, nearest] = [-1, 14];
    this.spots?.forEach((spot, place) => {
      const distance = spot ? Math.hypot(spot[0] - x, spot[1] - y) : Infinity;
      if (distance < nearest) [best, nearest] = [place, distance];
    });
    return best;
  }

  /** Sensors that would hide each other, as those of two carriageways do, are set side by side. */
  spread(radius) {
    const cells = new Map(), size = 2 * radius;
    return this.map.points.map((point, place) => {
      if (!point) return null;
      let [x, y] = this.at(place);
      const cell = [Math.floor(x / size), Math.floor(y / size)];
      const near = [-1, 0, 1].flatMap((i) => [-1, 0, 1].flatMap((j) => cells.get(`${cell[0] + i},${cell[1] + j}`) ?? []));
      if (near.some((other) => Math.hypot(other[0] - x, other[1] - y) < 0.8 * radius)) [x, y] = [x + 1.25 * radius, y + 1.25 * radius];
      else cells.set(cell.join(), [...(cells.get(cell.join()) ?? []), [x, y]]);
      return [x, y];
    });
  }

  draw(colours = this.colours, selected = this.selected) {
    Object.assign(this, { colours, selected });
    const { canvas, map, bounds: [east, north] } = this, ratio = devicePixelRatio;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight], pen = canvas.getContext("2d");
    [canvas.width, canvas.height] = [width * ratio, height * ratio];
    const fitted = Math.min((width - 116) / (east[1] - east[0]), (height - 96) / (north[1] - north[0]));
    this.scale = (known(fitted) ? fitted : 0.1) * this.zoom;
    this.left = width / 2 + this.pan[0] - ((east[0] + east[1]) / 2) * this.scale;
    this.top = height / 2 - 24 + this.pan[1] + ((north[0] + north[1]) / 2) * this.scale;
    pen.scale(ratio, ratio);
    if (this.shapes) this.drawRegions(pen);
    else this.drawSensors(pen, [width, height, this.left, this.top, this.scale, map.points.length].join());
    if (map.metres) {
      const metres = roundUp(50 / this.scale), length = metres * this.scale;
      Object.assign(pen, { fillStyle: "#5b6877", font: "12px sans-serif", textAlign: "right" });
      pen.fillRect(width - 18 - length, height - 16, length, 1.5);
      pen.fillText(metres >= 1000 ? `${metres / 1000} km` : `${metres} m`, width - 18, height - 22);
    }
  }

  drawRegions(pen) {
    pen.save();
    pen.transform(this.scale, 0, 0, -this.scale, this.left, this.top);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: (this.shapes.length > 2000 ? 0.2 : 1) / this.scale });
    this.shapes.forEach((shape, place) => {
      pen.fillStyle = this.colours[place];
      pen.fill(shape, "evenodd");
      pen.stroke(shape);
    });
    for (const [strokeStyle, width] of [["#fff", 6], ["#e8710a", 3]]) {
      Object.assign(pen, { strokeStyle, lineWidth: width / this.scale });
      pen.stroke(this.shapes[this.selected]);
    }
    pen.restore();
  }

  drawSensors(pen, view) {
    const { points, edges } = this.map;
    const radius = Math.min(Math.max((70 * Math.sqrt(this.zoom)) / Math.sqrt(points.length), 1.8), 7);
    if (view !== this.view) [this.view, this.spots] = [view, this.spread(radius)];
    Object.assign(pen, { strokeStyle: "#c9d1da", lineWidth: radius > 3 ? 1 : 0.5 });
    for (let edge = 0; edge < edges.length; edge += 2) {
      pen.beginPath();
      pen.moveTo(...this.spots[edges[edge]]);
      pen.lineTo(...this.spots[edges[edge + 1]]);
      pen.stroke();
    }
    const dot = (place, size, outline, width) => {
      if (!this.spots[place]) return;
      pen.beginPath();
      pen.arc(...this.spots[place], size, 0, 2 * Math.PI);
      Object.assign(pen, { fillStyle: this.colours[place], strokeStyle: outline, lineWidth: width });
      pen.fill();
      if (size > 3) pen.stroke();
    };
    points.forEach((_, place) => dot(place, radius, "#ffffffcc", 0.8));
    dot(this.selected, radius + 3.5, INK, 2.5);
  }
}
