// The live page's own lists: what is unusual, which sensors are dark, and the groups and routes.
const UNUSUAL_WORDS = { unusual: "unlike its training", zeros: "reading 0", event: "declared event", closure: "closure" };

function darkWords({ since, faulty }, scene) {
  const isToday = scene.stepSeconds < DAY && scene.time(scene.cutoffs[0]) - since < DAY / 2;
  return `${faulty ? "faulty" : "silent"}${since === null ? "" : ` after ${isToday ? clockTime(since) : dated(since, scene.stepSeconds)}`}`;
}

/** A group or a route as the explorer takes it. */
function boardOf(kind, own, { scene, dark, noun }) {
  const at = (values, index) => values?.[index] ?? NaN, unlit = own.places.filter((place) => dark.has(place)).length;
  const actual = (row) => at(own.actual, scene.rowIndex.get(row)), isRoute = kind === "route";
  const subject = {
    name: own.name,
    about: `${isRoute ? "Minutes to drive the route, by the time of leaving" : "Group"} · ${counted(own.places.length, noun)}`,
    unit: isRoute ? "min" : scene.unit,
    warning: unlit ? `${figure(unlit, 0)} dark, so estimated in part` : "",
    actual,
    usual: (row) => at(own.usual, scene.rowIndex.get(row)),
    present: isRoute ? null : () => actual(scene.cutoffs[0]),
    forecast: (_, lead, name) => at(own[name], lead),
  };
  return { kind, name: own.name, places: own.places, subject };
}

function watchlists(explorer, view) {
  const { scene, boards } = explorer, cutoff = scene.cutoffs[0], ahead = leadAhead(scene, explorer.lead);
  const departure = ({ place }) => Math.abs(scene.present(0, place) - scene.usual(cutoff, place)) || 0;
  const unusual = {
    id: "unusual",
    title: "Unusual now",
    hint: "Far from the usual for this time",
    items: view.unusual.toSorted((a, b) => departure(b) - departure(a)),
    row: ({ place, kind, since }) => ({
      ...explorer.placeRow(place),
      value: `${scene.amount(scene.present(0, place))}${scene.hasUsual ? `, usually ${figure(scene.usual(cutoff, place), scene.congestion ? 0 : undefined)}` : ""}`,
      note: UNUSUAL_WORDS[kind] ?? `${kind} since ${scene.time(cutoff) - since < DAY / 2 ? clockTime(since) : dayOf(since)}`,
    }),
  };
  const dark = {
    id: "dark",
    title: "Dark",
    hint: "No usable reading for two steps",
    items: view.dark,
    row: (one) => ({ ...explorer.placeRow(one.place), note: darkWords(one, scene) }),
  };
  const board = (kind, title, hint, lead) => ({
    id: `${kind}s`,
    title,
    hint,
    items: boards.filter((one) => one.kind === kind),
    row: (one) => {
      const { subject } = one, of = (name) => figure(subject.forecast(0, lead, name));
      return {
        label: one.name,
        detail: subject.warning || (scene.hasUsual && `usually ${withUnit(figure(subject.usual(scene.target(0, lead))), subject.unit)}`),
        value: withUnit(`${subject.present ? `${figure(subject.present())} → ` : ""}${of("forecast")}`, subject.unit),
        note: scene.band && `${of("low")} to ${of("high")}`,
        go: () => explorer.go(one.places[0], one),
      };
    },
  });
  const leaving = Math.max(explorer.lead, 0);
  const others = [
    dark,
    board("route", "Routes", `Leaving at ${scene.briefly(scene.target(0, leaving), cutoff)}, with the band`, leaving),
    board("group", "Groups", `Now and in ${scene.leads[ahead]}, with the band`, ahead),
  ];
  return [unusual, ...others.filter(({ items }) => items.length)];
}
