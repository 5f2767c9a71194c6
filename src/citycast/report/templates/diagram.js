// A road as distance by time, coloured by its readings up to the cutoff and by the forecast after it.
const METRES_A_MILE = 1609.344, MOST_ROWS_BEFORE = 96;

/** Each sensor's stretch of road, [from, to]: half way to its neighbours, but not far into a gap. */
function stretchesAlong(along) {
  const spacing = quantile(along.slice(1).map((one, index) => one - along[index]), 0.5), reach = 3 * spacing;
  return along.map((at, index) => {
    const [first, last] = [along.indexOf(at), along.lastIndexOf(at)];
    const from = Math.max((at + (along[first - 1] ?? at - spacing)) / 2, at - reach), to = Math.min((at + (along[last + 1] ?? at + spacing)) / 2, at + reach);
    return [index - first, index - first + 1].map((part) => from + ((to - from) * part) / (last - first + 1));
  });
}

/** With "hindsight", the actual values stand in the forecast's place. */
function drawDiagram({ scene, places, frame, place: chosen }, corridor, { hindsight, height, pick }) {
  const holder = byId("diagram"), cutoff = scene.cutoffs[frame], scale = scene.colourScales.level;
  if (!holder.clientWidth) return;
  const [unit, size] = places.projected ? ["", 1] : scene.unit === "mph" ? ["miles", METRES_A_MILE] : ["km", 1000];
  const leads = new Map(scene.steps.map((step, lead) => [cutoff + step, lead]));
  const rows = scene.around(frame, MOST_ROWS_BEFORE).filter((row) => row >= cutoff - scene.context && (row <= cutoff || hindsight || leads.has(row)));
  const value = (row, place) => (row <= cutoff || hindsight ? scene.actual(row, place) : scene.forecast(frame, leads.get(row), place));
  const along = corridor.along.map((one) => one / size), stretches = stretchesAlong(along), [low, high] = [stretches[0][0], stretches.at(-1)[1]];

  const { ticks } = scene.axis(rows), title = `${places.way(chosen)}: ${scene.noun} along the road`;
  const { svg, box, x, pointed, divide } = frameIn(holder, { span: [rows[0] - 1, rows.at(-1)], ticks, height, left: 38, label: title });
  const y = (at) => box.bottom - ((box.bottom - box.top) * (at - low)) / (high - low), paths = new Map();
  corridor.places.forEach((place, index) => rows.forEach((row, at) => {
    const shade = scale.shade(value(row, place)), [bottom, top] = stretches[index].map((one) => y(one).toFixed(1));
    paths.set(shade, `${paths.get(shade) ?? ""}M${x(rows[at - 1] ?? row - 1).toFixed(1)},${top}H${x(row).toFixed(1)}V${bottom}H${x(rows[at - 1] ?? row - 1).toFixed(1)}z`);
  }));
  for (const [shade, d] of paths) drawn(svg, "path", { d, fill: scale.colour(shade), "shape-rendering": "crispEdges" });
  const gap = roundUp(along.at(-1) / 5);
  for (const tick of range(Math.floor(along.at(-1) / gap) + 1)) drawn(svg, "text", { x: box.left - 9, y: y(tick * gap) + 4, "text-anchor": "end" }, figure(tick * gap));
  drawn(svg, "text", { x: 0, y: 9 }, unit);
  drawn(svg, "path", { d: `M${box.right + 2},${y(along[corridor.places.indexOf(chosen)])}l9,-5v10z`, fill: INK });
  divide(cutoff, hindsight ? "" : "← read | forecast →");
  holder.append(element("div.key", scale.key(inUnit(capital(scene.noun), scene.unit)), corridor.directed && element("span", "↑ direction of travel"), paths.has(-1) && patchEntry("no reading", NO_VALUE)));
  byId("diagram-title").textContent = title;

  const indexAt = (down) => leastBy(stretches, ([from, to]) => Math.max(down - y(from), y(to) - down));
  svg.onpointermove = pointed((event, near, down) => {
    const row = rows.find((one) => one >= near) ?? rows.at(-1), index = indexAt(down), place = corridor.places[index];
    const what = row > cutoff && !hindsight ? "forecast" : "read";
    showTip(event, [places.called(place), `${scene.dated(row)} · ${withUnit(figure(along[index]), unit)}`, `${what}: ${scene.amount(value(row, place))}`]);
  });
  svg.onpointerleave = () => showTip();
  svg.onclick = pointed((_, __, down) => pick(corridor.places[indexAt(down)]));
}
