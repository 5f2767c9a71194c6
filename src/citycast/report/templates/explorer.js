// The map, the lists and the chosen place at one time, and the controls and the address that say which.
const ADDRESS_MILLISECONDS = 150;

/** What the address asks for. */
const asked = () => new URLSearchParams(location.hash.slice(1));

/** The position of the target that the address names, or else the first. */
const askedTarget = () => Math.max(Math.floor(asked().get("target")) || 1, 1) - 1;

class Explorer {
  /** The page's own drawing is done again whenever its width changes. */
  constructor(tiles, drawPage) {
    Object.assign(this, { view: "forecast", below: null, named: null, drawPage });
    this.map = new CityMap(byId("map"), tiles, {
      pick: (place) => this.set({ place, named: null }),
      describe: (place) => this.#describe(place),
      moved: () => this.#remember(),
    });
    this.lists = new Lists(byId("lists"));
    this.timeBar = new TimeBar((at) => this.set(this.isLive ? { lead: at + NOW } : { frame: at }));
    new Search(byId("search"), byId("found"), () => (this.entries ??= this.#searchEntries()));
    byId("lead").onchange = ({ target }) => this.showRow(this.row, target.selectedIndex);
    byId("below").oninput = ({ target }) => this.set({ below: target.valueAsNumber > 0 ? target.valueAsNumber : null });
    new ResizeObserver(() => this.map.resize()).observe(byId("map-pane"));
    new ResizeObserver(([{ contentRect: { width } }]) => {
      if (width !== this.width) requestAnimationFrame(() => this.#refit());
      this.width = width;
    }).observe(document.body);
    // The page takes the paper's width first, since nothing is drawn again while it is being printed.
    for (const [event, isPaper] of [["beforeprint", true], ["afterprint", false]]) {
      addEventListener(event, () => {
        document.body.classList.toggle("paper", isPaper);
        this.#refit(isPaper ? 3 : 0);
      });
    }
  }

  #refit(sharpness) {
    if (this.scene) this.#draw();
    this.map.resize(sharpness);
    this.drawPage();
  }

  get isLive() {
    return !this.scene.errors;
  }

  /** The group or the route that is named, once the page has it. */
  get board() {
    return this.boards.find(({ kind, name }) => kind === this.named?.kind && name === this.named.name);
  }

  /** The row whose time the map shows. */
  get row() {
    return this.lead === NOW ? this.scene.cutoffs[this.frame] : this.scene.target(this.frame, this.lead);
  }

  /** Keeps the time and the choices. A page may add its lists, its boards, and a warning for each dark place. */
  show(places, scene, target, { lists = () => [[], []], boards = [], dark = new Map() } = {}) {
    const wanted = this.scene ? this.#address() : asked(), isFirst = !this.scene;
    byId("explorer").hidden = false;
    byId("explorer").classList.toggle("without-map", !places.points);
    if (places !== this.places && places.points) this.map.load(places);
    Object.assign(this, { places, scene, target, moreLists: lists, boards, dark, entries: null });
    byId("search").placeholder = `Find a ${places.noun}${places.road.some(Boolean) ? " or a road" : places.basemap ? " or a street" : ""}`;
    byId("lead").replaceChildren(...scene.leads.map((lead) => element("option", lead)));
    byId("lead").parentElement.hidden = this.isLive || scene.steps.length < 2;
    byId("below").parentElement.hidden = !scene.congestion;
    byId("below").placeholder = scene.congestion?.below;
    byId("below-unit").textContent = scene.unit;
    this.follow(wanted, isFirst);
  }

  #address() {
    const { scene, places, named, lead } = this, position = places.points && this.map.position;
    const parts = {
      target: this.target && this.target + 1,
      view: this.view !== "forecast" && this.view,
      time: !this.isLive && isoTime(scene.time(this.row)),
      ahead: lead !== NOW && scene.leads[lead].replace(" ", ""),
      [named?.kind ?? "place"]: named?.name ?? (this.isPicked && places.ids[this.place]),
      below: this.below,
      map: position,
    };
    return new URLSearchParams(Object.entries(parts).filter(([, value]) => value));
  }

  #remember() {
    clearTimeout(this.remembering);
    const write = () => history.replaceState(null, "", `#${this.#address().toString().replace(/%3A|%2F/g, decodeURIComponent)}`);
    this.remembering = setTimeout(write, ADDRESS_MILLISECONDS);
  }

  /** Goes to what an address says. What it leaves out, or has wrong, is as the page opens. */
  follow(wanted, movesMap = true) {
    const { scene, places } = this, lead = scene.leads.findIndex((one) => one.replace(" ", "") === wanted.get("ahead"));
    const time = Date.parse(`${wanted.get("time")}Z`) / 1000, place = places.ids.indexOf(wanted.get("place"));
    this.lead = lead >= 0 ? lead : this.isLive ? NOW : scene.steps.length - 1;
    this.frame = this.isLive ? 0 : known(time) ? leastBy(scene.cutoffs, (_, frame) => Math.abs(scene.time(scene.target(frame, this.lead)) - time)) : this.#busiestFrame();
    this.named = ["route", "group"].map((kind) => ({ kind, name: wanted.get(kind) })).find(({ name }) => name);
    this.place = place >= 0 ? place : this.#mostTelling();
    this.isPicked = place >= 0 || !this.isLive; // until one is, a page on a wall goes on showing the most telling
    this.view = wanted.get("view");
    this.below = wanted.get("below") > 0 ? Number(wanted.get("below")) : null;
    if (document.activeElement !== byId("below")) byId("below").value = this.below ?? "";
    if (movesMap && places.points) this.map.position = wanted.get("map");
    this.#draw();
  }

  /** A report opens where there is most to see: at the slowest or the busiest time. */
  #busiestFrame() {
    const { scene } = this, sign = scene.kind === "speed" ? 1 : -1;
    return Math.max(leastBy(scene.cutoffs, (_, frame) => sign * scene.tops.reduce((sum, _, place) => sum + scene.forecast(frame, this.lead, place), 0)), 0);
  }

  /** The sensor that is to slow most, or the busiest place. */
  #mostTelling() {
    const { scene, frame } = this, then = (place) => scene.forecast(frame, leadAhead(scene, this.lead), place);
    return Math.max(leastBy(scene.tops, (_, place) => (scene.kind === "speed" ? then(place) - scene.present(frame, place) : -then(place))), 0);
  }

  set(changes) {
    Object.assign(this, changes);
    this.isPicked ||= "place" in changes;
    this.#draw();
    this.#remember();
  }

  /** The forecast for a row at a lead, or the nearest that the page has. */
  showRow(row, lead) {
    this.set({ lead, frame: leastBy(this.scene.cutoffs, (_, frame) => Math.abs(this.scene.target(frame, lead) - row)) });
  }

  /** Chooses a place, or a group or a route, and pans to it. */
  go(place, board = null, around = board?.places ?? [place]) {
    this.set({ place, named: board });
    if (this.places.points) this.map.showPoints(this.places.extent(around));
    byId(this.places.points ? "map-pane" : "detail").scrollIntoView({ block: "nearest" });
  }

  placeRow(place) {
    return { label: this.places.ids[place], detail: this.places.about(place), go: () => this.go(place) };
  }

  #searchEntries() {
    const { places } = this, middle = (own) => own[own.length >> 1];
    const roads = places.corridors.map(({ places: own }) => ({ label: places.way(own[0]), detail: counted(own.length, places.noun), go: () => this.go(middle(own), null, own) }));
    const boards = this.boards.map((board) => ({ label: board.name, detail: board.kind, go: () => this.go(board.places[0], board) }));
    const onTheMap = [...Map.groupBy(places.points ? this.map.ground.named : [], ({ name }) => name)].map(([label, paths]) => {
      const { points, layer } = paths[leastBy(paths, ({ box }) => -diagonal(box))], [x, y] = middle(points);
      const go = () => {
        this.set({ place: leastBy(places.flat, (one) => (one ? Math.hypot(one[0] - x, one[1] - y) : NaN)), named: null });
        this.map.showPoints(points, true);
      };
      return { label, detail: layer === "spot" ? "place" : layer, go };
    });
    return [...boards, ...roads, ...onTheMap, ...range(places.ids.length).map((place) => this.placeRow(place))];
  }

  #describe(place) {
    const { title, value, scale } = this.views.get(this.view), own = value(place);
    const text = known(own) ? withUnit((scale.low < 0 ? signed : figure)(own), this.scene.unit) : "no reading";
    return [this.places.ids[place], this.places.about(place), `${title}: ${text}`, this.dark.get(place)];
  }

  #draw() {
    this.views = viewsOf(this.scene, this.frame, this.lead);
    if (!this.views.has(this.view)) this.view = "forecast";
    this.#drawControls();
    const [before, after] = this.moreLists();
    this.lists.show([...before, ...outlookLists(this), ...after]);
    if (this.places.points) this.#drawMap();
    this.#drawDetail();
  }

  #drawControls() {
    const { scene, frame, lead, views } = this, names = [...views.keys()], when = scene.dated(this.row, !this.isLive);
    segments(byId("views"), names.map((name) => views.get(name).label), names.indexOf(this.view), (at) => this.set({ view: names[at] }));
    byId("lead").selectedIndex = lead;
    const rows = this.isLive ? [0, ...scene.steps].map((step) => scene.cutoffs[0] + step) : scene.cutoffs.map((cutoff) => cutoff + scene.steps[lead]);
    const text = lead === NOW ? `Now · ${when}` : this.isLive ? `In ${scene.leads[lead]} · ${when}` : `${when} · forecast ${scene.leads[lead]} before`;
    this.timeBar.show(rows.map((row) => scene.time(row)), this.isLive ? lead - NOW : frame, text);
  }

  #drawMap() {
    const { title, scale, value } = this.views.get(this.view), { board, dark } = this;
    this.map.paint({ scale, value, dark: [...dark.keys()], singled: board?.places ?? [], chosen: board ? -1 : this.place });
    const cross = dark.size > 0 && keyEntry("dark", ["path", { d: crossed(9, 7, 4), stroke: INK, "stroke-width": 2 }]);
    byId("legend").replaceChildren(...[scale.key(inUnit(title, this.scene.unit)), patchEntry("no reading", NO_VALUE), cross].filter(Boolean));
  }

  #drawDetail() {
    const { scene, places, place, frame, lead } = this, corridor = !this.board && places.corridorOf.get(place);
    const subject = this.board?.subject ?? placeSubject(scene, places, place, this.dark.get(place));
    byId("diagram-pane").hidden = !corridor;
    drawFigures(scene, subject, frame, lead);
    const height = this.isLive && !document.body.classList.contains("paper") ? clamp(Math.round(innerHeight / 2) - 270, 215, 600) : 225;
    drawChart(scene, subject, frame, lead, corridor ? height : Math.round(1.6 * height));
    if (corridor) drawDiagram(this, corridor, { hindsight: this.view === "actual", height, pick: (one) => this.set({ place: one, named: null }) });
  }
}
