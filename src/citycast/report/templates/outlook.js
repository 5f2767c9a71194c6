// The lists beside the map: what is building and clearing, and any that the page adds.
const FIRST_ROWS = 5, CLEAR_CHANGE = 0.25, LEAST_OF_THE_PEAK = 0.4, NOISES = 8;

/** The sensors that are to cross the speed of congestion by a lead, each at the first lead that it does; soonest first. */
function crossings(scene, frame, ahead, chosen) {
  const found = [[], []], { own, below } = scene.congestion, limits = (scene.limits ??= scene.tops.map((_, place) => own[place] ?? below));
  limits.forEach((usual, place) => {
    const limit = chosen ?? usual, now = scene.present(frame, place);
    for (let lead = 0; known(now) && lead <= ahead; lead++) {
      if (scene.forecast(frame, lead, place) < limit === now < limit) continue;
      found[Number(now < limit)].push({ place, lead, now, then: scene.forecast(frame, ahead, place) });
      break;
    }
  });
  return found.map((each) => each.sort((a, b) => a.lead - b.lead || Math.abs(b.then - b.now) - Math.abs(a.then - a.now)));
}

/** Whether two values of a place differ by this share, and by more than its noise. */
function differ(scene, place, one, other, share) {
  const size = Math.max(Math.abs(one), Math.abs(other)), noise = scene.kind === "count" ? Math.sqrt(size) : 0;
  return Math.abs(one - other) > share * Math.max(size, LEAST_OF_THE_PEAK * scene.tops[place], NOISES * noise);
}

/** The places that are to rise and to fall clearly; the largest change first. */
function changes(scene, frame, lead) {
  const found = [[], []];
  scene.tops.forEach((_, place) => {
    const now = scene.present(frame, place), then = scene.forecast(frame, lead, place);
    if (differ(scene, place, now, then, CLEAR_CHANGE)) found[Number(then < now)].push({ place, lead, now, then });
  });
  return found.map((own) => own.sort((a, b) => Math.abs(b.then - b.now) - Math.abs(a.then - a.now)));
}

/** A list is {id, title, hint, items, row(item)}, and a row is {label, detail, value, note, go}. */
function outlookLists(explorer) {
  const { scene, frame, below } = explorer, ahead = leadAhead(scene, explorer.lead), within = scene.leads[ahead];
  const row = ({ place, lead, now, then }) => ({
    ...explorer.placeRow(place),
    value: withUnit(`${roughly(now)} → ${roughly(then)}`, scene.unit),
    note: scene.congestion && `from ${scene.briefly(scene.target(frame, lead), scene.cutoffs[frame])}`,
  });
  if (!scene.congestion) {
    const [rising, falling] = changes(scene, frame, ahead), [up, down] = scene.kind === "travel_time" ? ["Building", "Clearing"] : ["Rising", "Falling"];
    return [
      { id: "building", title: up, hint: `Up by a quarter or more in ${within}`, items: rising, row },
      { id: "clearing", title: down, hint: `Down by a quarter or more in ${within}`, items: falling, row },
    ];
  }
  const [building, clearing] = crossings(scene, frame, ahead, below), limit = scene.amount(below ?? scene.congestion.below);
  const others = below === null && Object.keys(scene.congestion.own).length ? ", or an unlike road's own limit," : "";
  return [
    { id: "building", title: "Building", hint: `Falling below ${limit}${others} within ${within}`, items: building, row },
    { id: "clearing", title: "Clearing", hint: `Back above ${limit}${others} within ${within}`, items: clearing, row },
  ];
}

class Lists {
  constructor(holder) {
    Object.assign(this, { holder, opened: new Set() });
  }

  /** Shows a list whole, and brings it into view. */
  open(id) {
    this.opened.add(id);
    this.show(this.lists);
    byId(id).scrollIntoView({ block: "nearest" });
  }

  show(lists) {
    const focused = this.holder.contains(document.activeElement) && document.activeElement.dataset.key;
    const scrolled = [this.holder, ...this.holder.querySelectorAll("ul")].map((one) => [one.id, one.scrollTop]);
    this.lists = lists;
    this.holder.replaceChildren(...lists.map((list) => this.#section(list)));
    for (const [id, top] of scrolled) if (top && byId(id)) byId(id).scrollTop = top;
    if (focused) [...this.holder.querySelectorAll("button")].find((one) => one.dataset.key === focused)?.focus({ preventScroll: true });
  }

  #section({ id, title, hint, items, row }) {
    const isOpen = this.opened.has(id), keyed = (key, made) => Object.assign(made.dataset, { key: `${id} ${key}` }) && made;
    const rows = items.slice(0, isOpen ? Infinity : FIRST_ROWS).map(row).map(({ label, detail, value, note, go }) => {
      const parts = [element("b", label), element("b.value", value), element("span", detail), element("span.value", note)];
      return element("li", keyed(label, button("button.row", go, ...parts)));
    });
    const toggle = () => {
      this.opened[isOpen ? "delete" : "add"](id);
      this.show(this.lists);
    };
    const more = items.length > FIRST_ROWS && keyed("", button("button.link", toggle, isOpen ? "Show fewer" : `Show all ${figure(items.length, 0)}`));
    const heading = element("h2", title, element(items.length ? "span.count.some" : "span.count", figure(items.length, 0)));
    return Object.assign(element("section", heading, element("p.hint", hint), Object.assign(element("ul", ...rows), { id: `${id}-rows` }), more), { id });
  }
}
