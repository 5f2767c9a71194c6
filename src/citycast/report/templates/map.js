// The map. Leaflet moves it and lays the tiles; three canvases hold the ground, the places, and the names.
const BEYOND_THE_EDGES = 0.08, STREET_ZOOM = 15;

/** How flat coordinates fall on a canvas that reaches a little beyond what the map shows. */
function viewOf(leaflet) {
  const size = leaflet.getSize(), pad = size.multiplyBy(BEYOND_THE_EDGES).round(), far = size.add(pad);
  const bounds = L.latLngBounds(leaflet.containerPointToLatLng(pad.multiplyBy(-1)), leaflet.containerPointToLatLng(far));
  const [[west, north], [east, south]] = [bounds.getNorthWest(), bounds.getSouthEast()].map(({ lng, lat }) => mercator(lng, lat));
  const [width, height] = [far.x + pad.x, far.y + pad.y], scale = width / (east - west);
  const x = (one) => (one - west) * scale, y = (one) => (north - one) * scale;
  return {
    bounds, width, height, scale, pad, x, y,
    point: (one) => [x(one[0]), y(one[1])],
    holds: (one) => one[0] >= west && one[0] <= east && one[1] >= south && one[1] <= north,
    overlaps: (box) => box[0] <= east && box[2] >= west && box[1] <= north && box[3] >= south,
    shows: (one, margin) => one[0] >= pad.x + margin && one[0] <= far.x - margin && one[1] >= pad.y + margin && one[1] <= far.y - margin,
  };
}

class CityMap {
  constructor(holder, tiles, { pick, describe, moved }) {
    const leaflet = L.map(holder, { zoomSnap: 0, maxZoom: 19, attributionControl: false, scrollWheelZoom: false, trackResize: false });
    Object.assign(this, { holder, leaflet, tiles, sharpness: 0 });
    leaflet.setView([0, 0], 1);
    const canvases = ["ground", "marks", "names"].map((name) => [name, L.svgOverlay(element(`canvas.${name}`), [[0, 0], [0, 0]]).addTo(leaflet)]);
    this.canvases = Object.fromEntries(canvases);
    this.scaleBar = L.control.scale({ position: "bottomleft" });

    const placeAt = ({ layerPoint }) => this.marks.placeAt(this.#onCanvas(layerPoint));
    const choose = (place) => place >= 0 && pick(place);
    leaflet.on("click", (event) => choose(placeAt(event)));
    leaflet.on("mousemove", (event) => {
      const place = placeAt(event);
      holder.classList.toggle("over", place >= 0);
      showTip(event.originalEvent, place >= 0 && describe(place));
    });
    leaflet.on("mouseout movestart", () => showTip());
    leaflet.on("keydown", ({ originalEvent: { key, target } }) => {
      if (key === "Enter" && target === holder) choose(this.marks.placeAt([this.view.width / 2, this.view.height / 2], Infinity));
    });
    // The wheel scrolls the page until the map has been clicked.
    leaflet.on("focus", () => leaflet.scrollWheelZoom.enable()).on("blur", () => leaflet.scrollWheelZoom.disable());
    leaflet.on("moveend", () => {
      if (!this.places || this.isSettling) return;
      this.isWhole = false;
      this.#layOut();
      moved();
    });
    byId("whole").onclick = () => {
      this.showWhole();
      moved();
    };
    if (!tiles) return;
    const layer = L.tileLayer(tiles.url, { maxZoom: 19, referrerPolicy: "origin" });
    layer.on("tileerror tileload remove", ({ type }) => { byId("no-tiles").hidden = type !== "tileerror"; });
    byId("tiles").onchange = ({ target }) => {
      leaflet[target.checked ? "addLayer" : "removeLayer"](layer);
      this.hasTiles = target.checked;
      this.#layOut();
    };
  }

  #onCanvas(layerPoint) {
    const { x, y } = layerPoint.subtract(this.leaflet.latLngToLayerPoint(this.view.bounds.getNorthWest()));
    return [x, y];
  }

  /** Where a place is drawn, in pixels from the map's top left corner. */
  spotOf(place) {
    const spot = this.marks.spots[place];
    return spot && [spot[0] - this.view.pad.x, spot[1] - this.view.pad.y];
  }

  load(places) {
    const wasWhole = !this.places || this.isWhole;
    Object.assign(this, { places, ground: new Ground(places), painting: null });
    if (places.projected) this.scaleBar.remove();
    else this.scaleBar.addTo(this.leaflet);
    if (this.tiles) byId("tiles").parentElement.hidden = places.projected;
    this.isWhole = wasWhole;
    this.resize();
  }

  /** Moves without the events of a viewer's move, and draws once. */
  #settle(move) {
    this.isSettling = true;
    move();
    this.isSettling = false;
    this.#layOut();
  }

  #fit(points, maxZoom) {
    const [west, south, east, north] = boxOf(points), bounds = L.latLngBounds(latLngOf([west, south]), latLngOf([east, north]));
    this.leaflet.fitBounds(bounds, { paddingTopLeft: [24, 50], paddingBottomRight: [24, 30], maxZoom, animate: false });
  }

  showWhole() {
    this.isWhole = true;
    this.resize();
  }

  /** After its box has changed. A sharpness is the canvases' pixels to each of the page's. */
  resize(sharpness = this.sharpness) {
    this.sharpness = sharpness;
    if (!this.places || !this.holder.clientWidth) return;
    this.#settle(() => {
      this.leaflet.invalidateSize({ animate: false });
      if (this.isWhole) this.#fit(this.places.extent(), 17);
    });
  }

  /** Brings these flat points to the middle. From the whole it goes a little closer, and for a street much closer. */
  showPoints(points, isStreet = false) {
    const zoom = this.leaflet.getZoom(), closer = isStreet ? STREET_ZOOM : this.isWhole ? Math.min(zoom + 1.5, STREET_ZOOM) : 0;
    if (points.length) this.#fit(points, Math.max(zoom, closer));
  }

  /** As "zoom/latitude/longitude", or null while it shows the whole. */
  get position() {
    const { lat, lng } = this.leaflet.getCenter();
    return this.isWhole ? null : `${this.leaflet.getZoom().toFixed(2)}/${lat.toFixed(5)}/${lng.toFixed(5)}`;
  }

  set position(text) {
    const [zoom, lat, lng] = (text ?? "").split("/").map(Number);
    this.isWhole = !(known(zoom + lat + lng) && Math.abs(lat) < 85);
    if (this.isWhole) this.resize();
    else this.#settle(() => this.leaflet.setView([lat, lng], zoom, { animate: false }));
  }

  #cleared(name) {
    const { view } = this, canvas = this.canvases[name].setBounds(view.bounds).getElement(), ratio = this.sharpness || Math.min(devicePixelRatio, 2);
    const [width, height] = [view.width, view.height].map((one) => Math.round(one * ratio)), pen = canvas.getContext("2d");
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    pen.reset();
    pen.scale(ratio, ratio);
    return pen;
  }

  #layOut() {
    const { places, ground, hasTiles } = this, view = (this.view = viewOf(this.leaflet));
    this.marks = new (places.rings ? Shapes : Dots)(places, view);
    const [under, over] = [this.#cleared("ground"), this.#cleared("names")];
    if (!hasTiles) ground.drawLand(under, view);
    if (!hasTiles) ground.drawRoads(places.rings ? over : under, view, Boolean(places.rings));
    this.names = hasTiles ? [] : ground.drawNames(over, view, this.marks);
    this.holder.classList.toggle("regions", Boolean(places.rings && (places.basemap || hasTiles)));
    byId("credit").textContent = hasTiles ? this.tiles.credit : places.basemap?.credit ?? "";
    if (this.painting) this.paint(this.painting);
  }

  /** {scale, value(place)}; the places that are dark, those that are singled out, and the one that is chosen. */
  paint(painting) {
    const { scale, value, dark, singled, chosen } = (this.painting = painting), { marks } = this;
    if (!marks) return;
    const pen = this.#cleared("marks"), byShade = Map.groupBy(marks.seen, (place) => scale.shade(value(place)));
    for (const shade of scale.order) {
      pen.fillStyle = scale.colour(shade);
      marks.fill(pen, byShade.get(shade) ?? []);
    }
    const outline = (places, room, strokeStyle, lineWidth) => {
      Object.assign(pen, { strokeStyle, lineWidth });
      for (const place of places) if (marks.spots[place]) marks.outline(pen, place, room);
    };
    for (const place of dark) if (marks.spots[place]) drawCross(pen, marks.spots[place], 0.75 * marks.radius + 0.5);
    outline(singled, 1, INK, 1.5);
    outline([chosen], 4, "#fff", 6);
    outline([chosen], 4, INK, 2.5);
  }
}
