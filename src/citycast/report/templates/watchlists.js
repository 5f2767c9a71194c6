// The live page's own lists: what is unusual, which sensors are dark, and the groups and routes.
const SUDDEN_SECONDS = 600, SUDDEN_CHANGE = 0.5;
const UNUSUAL_WORDS = { unusual: "unlike its training", zeros: "reading 0", event: "declared event", closure: "closure" };

function darkWords({ since, faulty }, scene) {
  return `${faulty ? "faulty" : "silent"}${since === null ? "" : ` after ${briefly(since, scene.time(scene.cutoffs[0]), scene.stepSeconds)}`}`;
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
    present: isRoute ? null : () => [0, 1].map((back) => actual(scene.cutoffs[0] - back)).find(known),
    forecast: (_, lead, name) => at(own[name], lead),
  };
  return { kind, name: own.name, places: own.places, subject };
}

/** The places whose readings have just halved or doubled, away from the usual. An episode would take longer to show. */
function suddenChanges(scene) {
  const cutoff = scene.cutoffs[0], lately = range(Math.ceil(SUDDEN_SECONDS / scene.stepSeconds)).map((back) => cutoff - 1 - back);
  return range(scene.tops.length).flatMap((place) => {
    const now = scene.actual(cutoff, place), usual = scene.usual(cutoff, place), isDrop = now < usual;
    const isFrom = (before) => differ(scene, place, now, before, SUDDEN_CHANGE) && now < before === isDrop;
    const matters = scene.kind !== (isDrop ? "travel_time" : "speed");
    return matters && isFrom(usual) && lately.some((row) => isFrom(scene.actual(row, place))) ? [{ place, kind: isDrop ? "sudden drop" : "sudden surge", since: null }] : [];
  });
}

/** The lists that stand before the outlook's, and those after them. */
function watchlists(explorer, view) {
  const { scene, boards } = explorer, cutoff = scene.cutoffs[0], ahead = leadAhead(scene, explorer.lead);
  const departure = ({ place }) => Math.abs(scene.present(0, place) - scene.usual(cutoff, place)) || 0;
  const unusual = {
    id: "unusual",
    title: "Unusual now",
    hint: "Far from the usual for this time",
    items: [...new Map([...suddenChanges(scene), ...view.unusual].map((one) => [one.place, one])).values()].sort((a, b) => departure(b) - departure(a)),
    row: ({ place, kind, since }) => ({
      ...explorer.placeRow(place),
      value: `${withUnit(roughly(scene.present(0, place)), scene.unit)}${scene.hasUsual ? `, usually ${roughly(scene.usual(cutoff, place))}` : ""}`,
      note: since === null ? UNUSUAL_WORDS[kind] ?? kind : `${kind} since ${briefly(since, scene.time(cutoff), scene.stepSeconds)}`,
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
        value: withUnit(`${known(subject.present?.()) ? `${figure(subject.present())} → ` : ""}${of("forecast")}`, subject.unit),
        note: known(subject.forecast(0, lead, "low")) && `band ${of("low")} to ${of("high")}`,
        go: () => explorer.go(one.places[0], one),
      };
    },
  });
  const leaving = Math.max(explorer.lead, 0);
  const others = [
    board("route", "Routes", `Leaving at ${scene.briefly(scene.target(0, leaving), cutoff)}`, leaving),
    board("group", "Groups", `Now and in ${scene.leads[ahead]}`, ahead),
    dark,
  ];
  return [[unusual], others.filter(({ items }) => items.length)];
}
