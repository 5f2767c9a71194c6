// The live page's own lists: what is unusual, which sensors are dark, and the groups and routes.
const SUDDEN_SECONDS = 600, SUDDEN_CHANGE = 0.5, LASTING_CHANGE = 0.2;
const UNUSUAL_WORDS = { unusual: "unlike its training", zeros: "reading 0", event: "declared event", closure: "closure" };

function darkWords({ since, faulty }, scene) {
  return `${faulty ? "faulty" : "silent"}${since === null ? "" : ` after ${briefly(since, scene.time(scene.cutoffs[0]), scene.stepSeconds)}`}`;
}

/** A group or a route as the explorer takes it. Its values go by their times, since they may be a step behind. */
function boardOf(kind, own, times, { scene, places, dark }) {
  const members = own.ids.map((id) => places.index.get(id)).filter(known), unlit = members.filter((place) => dark.has(place)).length;
  const at = (name, among, row) => own[name]?.[among.indexOf(scene.time(row))] ?? NaN;
  const actual = (row) => at("actual", times.values, row), isRoute = kind === "route";
  const subject = {
    name: own.name,
    about: `${isRoute ? "Minutes to drive the route, by the time of leaving" : "Group"} · ${counted(members.length, places.noun)}`,
    unit: isRoute ? "min" : scene.unit,
    warning: unlit ? `${figure(unlit, 0)} of ${figure(members.length, 0)} dark` : "",
    actual,
    usual: (row) => at("usual", times.values, row),
    present: isRoute ? null : () => [0, 1].map((back) => actual(scene.cutoffs[0] - back)).find(known),
    forecast: (frame, lead, name) => at(name, times.forecasts, scene.target(frame, lead)),
  };
  return { kind, name: own.name, places: members, subject };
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
  // A change that has lasted for days is listed only at those times of day at which it shows.
  const shows = ({ place, kind }) => !kind.startsWith("lasting") || differ(scene, place, scene.present(0, place), scene.usual(cutoff, place), LASTING_CHANGE);
  const unusual = {
    id: "unusual",
    title: "Unusual now",
    hint: "Far from the usual for this time",
    items: [...new Map([...suddenChanges(scene), ...view.unusual.filter(shows)].map((one) => [one.place, one])).values()].sort((a, b) => departure(b) - departure(a)),
    row: ({ place, kind, since }) => ({
      ...explorer.placeRow(place),
      value: `${withUnit(roughly(scene.present(0, place)), scene.unit)}${scene.hasUsual ? `, usually ${roughly(scene.usual(cutoff, place))}` : ""}`,
      note: since === null ? UNUSUAL_WORDS[kind] ?? kind : `${kind} since ${scene.time(cutoff) - since > DAY / 2 ? dayOf(since) : clockTime(since)}`,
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
      const { subject } = one, then = figure(subject.forecast(0, lead, "forecast"));
      return {
        label: one.name,
        detail: scene.hasUsual && `usually ${withUnit(figure(subject.usual(scene.target(0, lead))), subject.unit)}`,
        value: withUnit(`${known(subject.present?.()) ? `${figure(subject.present())} → ` : ""}${then}`, subject.unit),
        note: subject.warning,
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
