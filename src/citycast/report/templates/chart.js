// Line charts. They are SVG, so that they print sharply.
const LINE_COLOURS = [ACCENT, "#d9822b", "#7d8b99", "#3d9a82", "#a86bb5"];
const BAND_OPACITY = 0.18;

/** Shows lines of text beside the pointer, or with none hides them. */
function showTip(event, lines) {
  const tip = byId("tip");
  tip.hidden = !lines;
  if (!lines) return;
  tip.replaceChildren(element("b", lines[0]), ...lines.slice(1).filter(Boolean).map((line) => element("span", line)));
  const right = event.clientX + 14, fits = right + tip.offsetWidth < document.documentElement.clientWidth;
  tip.style.left = `${fits ? right : Math.max(event.clientX - 14 - tip.offsetWidth, 2)}px`;
  tip.style.top = `${Math.max(event.clientY - tip.offsetHeight - 10, 2)}px`;
}

/** A picture with a horizontal axis, and the means to draw in it. Its ticks are given how many there is room for. */
function frameIn(holder, { span, ticks, height, left, label }) {
  const width = holder.clientWidth, box = { left, right: width - 18, top: 20, bottom: height - 36 };
  const x = (value) => box.left + (box.right - box.left) * (span[1] > span[0] ? (value - span[0]) / (span[1] - span[0]) : 0.5);
  holder.replaceChildren();
  const svg = drawn(holder, "svg", { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  for (const [at, text, date] of ticks(Math.max(2, Math.floor((box.right - box.left) / 62)))) {
    drawn(svg, "line", { x1: x(at), x2: x(at), y1: box.bottom, y2: box.bottom + 4, stroke: "#9aa6b2" });
    drawn(svg, "text", { class: "tick", x: x(at), y: box.bottom + 17, "text-anchor": "middle" }, text);
    if (date) drawn(svg, "text", { x: clamp(x(at), 32, width - 32), y: box.bottom + 31, "text-anchor": "middle" }, date);
  }
  /** The callback gets the pointer's value on the axis, and its height in the picture. */
  const pointed = (callback) => (event) => {
    const frame = svg.getBoundingClientRect(), scale = width / frame.width;
    const along = ((event.clientX - frame.left) * scale - box.left) / (box.right - box.left);
    callback(event, span[0] + along * (span[1] - span[0]), (event.clientY - frame.top) * scale);
  };
  const divide = (at, name) => {
    drawn(svg, "line", { x1: x(at), x2: x(at), y1: box.top - 4, y2: box.bottom, stroke: INK, "stroke-dasharray": "3 3" });
    drawn(svg, "text", { x: Math.min(x(at), width - 3.2 * name.length), y: 11, "text-anchor": "middle" }, name);
  };
  return { svg, box, x, pointed, divide };
}

/** A line is {name, colour, points: [[x, y]]}, and a band's points are [x, low, high]. A mark is [x, name]. */
function chart(holder, { lines, band, unit, describe, limits, floating, mark, height = 230, ...axis }) {
  if (!holder.clientWidth) return;
  const all = [...lines, ...(band ? [band] : [])], values = all.flatMap((one) => one.points.flatMap((point) => point.slice(1))).filter(known);
  const highest = values.reduce((a, b) => Math.max(a, b), limits?.[1] ?? 1e-6);
  const lowest = values.reduce((a, b) => Math.min(a, b), floating && values.length > 1 ? highest * 0.99 : limits?.[0] ?? 0);
  const gap = roundUp((highest - lowest) / 6), from = Math.floor(lowest / gap), to = Math.ceil(highest / gap - 1e-9);
  const labels = range(to - from + 1).map((tick) => figure((from + tick) * gap, Math.max(0, -Math.floor(Math.log10(gap)))));
  const left = 12 + 6.5 * Math.max(3, ...labels.map((label) => label.length));
  const { svg, box, x, pointed, divide } = frameIn(holder, { ...axis, height, left });
  const y = (value) => box.bottom - ((box.bottom - box.top) * (value / gap - from)) / (to - from);

  drawn(svg, "text", { x: 0, y: 9 }, unit);
  labels.forEach((label, tick) => {
    const at = y((from + tick) * gap);
    drawn(svg, "line", { x1: left, x2: box.right, y1: at, y2: at, stroke: "#e6eaee" });
    drawn(svg, "text", { x: left - 8, y: at + 4, "text-anchor": "end" }, label);
  });
  if (band) {
    const points = band.points.filter((point) => known(point[1])), edge = (side) => points.map((point) => `${x(point[0])},${y(point[side])}`);
    const outline = { fill: ACCENT, stroke: ACCENT, "stroke-width": points.length > 1 ? 0 : 8, opacity: BAND_OPACITY };
    drawn(svg, "polygon", { points: [...edge(1), ...edge(2).reverse()].join(" "), ...outline });
  }
  if (mark) divide(...mark);
  const stroke = ({ colour, thick, dashed }) => ({ stroke: colour, "stroke-width": thick ? 2.4 : 1.5, "stroke-dasharray": dashed ? "5 3" : "none" });
  for (const line of lines.toReversed()) {
    const { points } = line, joined = (index) => known(points[index]?.[1]);
    const d = points.map(([at, value], index) => (known(value) ? `${joined(index - 1) ? "L" : "M"}${x(at)},${y(value)}` : "")).join("");
    drawn(svg, "path", { d, fill: "none", "stroke-linejoin": "round", ...stroke(line) });
    points.forEach(([at, value], index) => {
      const alone = !joined(index - 1) && !joined(index + 1);
      if (known(value) && (alone || at === line.dot)) drawn(svg, "circle", { cx: x(at), cy: y(value), r: line.thick ? 4 : 2, fill: line.colour });
    });
  }
  const entries = lines.map((line) => keyEntry(line.name, ["path", { d: "M0,7H18", ...stroke(line) }]));
  holder.append(element("div.key", ...entries, band && patchEntry(band.name, ACCENT, BAND_OPACITY)));

  const cursor = drawn(svg, "line", { y1: box.top, y2: box.bottom, stroke: "#7d8b99", visibility: "hidden" });
  const places = all.flatMap((one) => one.points.filter((point) => known(point[1])).map(([at]) => at));
  svg.onpointermove = svg.onpointerdown = pointed((event, near) => {
    if (!places.length) return;
    const at = places[leastBy(places, (one) => Math.abs(one - near))];
    const texts = all.map(({ name, points }) => {
      const own = points.find((point) => point[0] === at && known(point[1]))?.slice(1);
      return own && `${name}: ${withUnit(own.map((value) => figure(value, floating ? 3 : undefined)).join(" to "), unit)}`;
    });
    for (const [name, value] of Object.entries({ x1: x(at), x2: x(at), visibility: "visible" })) cursor.setAttribute(name, value);
    showTip(event, [describe(at), ...texts]);
  });
  svg.onpointerleave = () => {
    cursor.setAttribute("visibility", "hidden");
    showTip();
  };
}

/** The lines {name, y} of a chart that share their x. The first is the one that matters. */
function sharing(x, lines) {
  return lines.map(({ name, y }, index) => (
    { name, colour: LINE_COLOURS[index % LINE_COLOURS.length], thick: !index, points: y.map((value, at) => [x[at], value ?? NaN]) }
  ));
}

/** A chart of lines {name, y} that share their labels, or else their x. */
function labelledChart(holder, { labels, lines, x = range(labels.length), xName, range: limits, floating, unit }) {
  const ticks = (most) => {
    if (labels) {
      const least = Math.ceil(labels.length / most), stride = [1, 2, 3, 4, 6, 12].find((one) => one >= least) ?? least;
      return labels.map((label, at) => [at, label]).filter(([at]) => at % stride === 0);
    }
    const gap = roundUp((x.at(-1) - x[0] || x[0] || 1) / most), first = Math.ceil(x[0] / gap);
    return range(Math.floor(x.at(-1) / gap) - first + 1).map((index) => [(first + index) * gap, figure((first + index) * gap), index ? "" : xName]);
  };
  const label = holder.closest("section").querySelector("h2").textContent, describe = (at) => labels?.[at] ?? `${xName} ${figure(at)}`;
  chart(holder, { lines: sharing(x, lines), ticks, span: [x[0], x.at(-1)], limits, floating, unit, label, describe });
}
