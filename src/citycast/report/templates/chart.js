// Line charts in SVG, and small helpers. Text only ever goes into textContent.
const INK = "#1d2733", ACCENT = "#1668b8";
const LINE_COLOURS = [ACCENT, "#d9822b", "#7d8b99", "#3d9a82", "#a86bb5"];
const byId = (id) => document.getElementById(id);
const known = (value) => Number.isFinite(value);

function element(tag, text, ...children) {
  const made = document.createElement(tag);
  made.textContent = text;
  made.append(...children);
  return made;
}

function figure(value, decimals) {
  if (!known(value)) return "–";
  const most = decimals ?? (Math.abs(value) >= 100 ? 0 : Math.abs(value) >= 1 ? 1 : 2);
  return value.toLocaleString("en", { maximumFractionDigits: most, minimumFractionDigits: decimals ?? 0 });
}

/** The smallest of 1, 2, 5, 10, 20 and so on that is no less than the size. */
function roundUp(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= size * 0.999);
}

/** Lines and bands over x. A line is {name, colour, points: [[x, y]]}, and a band's points are [x, low, high]. */
function chart(holder, { lines, band, ticks, span, range, floating, mark, height = 220 }) {
  const width = holder.clientWidth, left = 42, right = 22, top = 8, bottom = 24;
  const values = [...lines, ...(band ? [band] : [])].flatMap((one) => one.points.flatMap((point) => point.slice(1))).filter(known);
  const highest = Math.max(range?.[1] ?? 1e-6, ...values);
  const lowest = floating && values.length > 1 ? Math.min(...values) * 0.995 : Math.min(range?.[0] ?? 0, ...values);
  const gap = roundUp((highest - lowest) / 5), from = Math.floor(lowest / gap), to = Math.ceil(highest / gap - 1e-9);
  const x = (value) => left + (width - left - right) * (span[1] > span[0] ? (value - span[0]) / (span[1] - span[0]) : 0.5);
  const y = (value) => height - bottom - ((height - top - bottom) * (value / gap - from)) / (to - from);

  const draw = (parent, tag, attributes, text = "") => {
    const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.textContent = text;
    return made;
  };
  holder.replaceChildren();
  const svg = draw(holder, "svg", { width: "100%", viewBox: `0 0 ${width} ${height}`, role: "img" });
  for (let tick = from; tick <= to; tick++) {
    const at = y(tick * gap), label = figure(tick * gap, Math.max(0, -Math.floor(Math.log10(gap))));
    draw(svg, "line", { x1: left, x2: width - right, y1: at, y2: at, stroke: "#e9edf1" });
    draw(svg, "text", { x: left - 8, y: at + 4, "text-anchor": "end" }, label);
  }
  const room = 22 + 6.5 * Math.max(0, ...ticks.map(([, label]) => label.length));
  const stride = [1, 2, 3, 4, 6, 12].find((one) => (ticks.length / one) * room <= width - left) ?? Math.ceil((ticks.length * room) / (width - left));
  ticks.filter((_, index) => index % stride === 0).forEach(([at, label]) => {
    draw(svg, "text", { x: x(at), y: height - 6, "text-anchor": "middle" }, label);
  });
  if (band) {
    const edge = (side) => band.points.map((point) => `${x(point[0])},${y(point[side])}`);
    const outline = { fill: ACCENT, stroke: ACCENT, "stroke-width": band.points.length > 1 ? 0 : 8, opacity: 0.18 };
    draw(svg, "polygon", { points: [...edge(1), ...edge(2).reverse()].join(" "), ...outline });
  }
  if (mark !== undefined) draw(svg, "line", { x1: x(mark), x2: x(mark), y1: top, y2: height - bottom, stroke: "#9aa6b2", "stroke-dasharray": "3 3" });
  for (const { points, colour, thick, dot } of [...lines].reverse()) {
    const joined = (index) => known(points[index]?.[1]);
    const d = points.map(([at, value], index) => (known(value) ? `${joined(index - 1) ? "L" : "M"}${x(at)},${y(value)}` : "")).join("");
    draw(svg, "path", { d, fill: "none", stroke: colour, "stroke-width": thick ? 2.4 : 1.5, "stroke-linejoin": "round" });
    points.forEach(([at, value], index) => {
      const alone = !joined(index - 1) && !joined(index + 1);
      if (known(value) && (alone || at === dot)) draw(svg, "circle", { cx: x(at), cy: y(value), r: thick ? 4 : 2, fill: colour });
    });
  }
  const key = holder.appendChild(Object.assign(element("div", ""), { className: "key" }));
  for (const one of [...lines, ...(band ? [band] : [])]) {
    const swatch = element("i", "");
    Object.assign(swatch.style, one === band ? { background: ACCENT, opacity: 0.18, height: "10px" } : { background: one.colour });
    key.append(element("span", "", swatch, one.name));
  }
}

/** A chart of lines {name, y} that share their labels, or else their x. The first line is the one that matters. */
function labelledChart(holder, { labels, lines, x = labels.map((_, index) => index), range, floating }) {
  const gap = roundUp((x.at(-1) - x[0] || x[0] || 1) / 6), first = Math.ceil(x[0] / gap);
  const round = Array.from({ length: Math.floor(x.at(-1) / gap) - first + 1 }, (_, index) => (first + index) * gap);
  const ticks = labels ? labels.map((label, at) => [x[at], label]) : round.map((at) => [at, figure(at)]);
  const drawn = lines.map(({ name, y }, index) => (
    { name, colour: LINE_COLOURS[index % LINE_COLOURS.length], thick: !index, points: y.map((value, at) => [x[at], value]) }
  ));
  chart(holder, { lines: drawn, ticks, span: [x[0], x.at(-1)], range, floating });
}
