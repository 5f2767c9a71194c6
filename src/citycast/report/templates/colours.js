// Colour scales and their keys.
const INK = "#1d2733", ACCENT = "#1668b8", USUAL = "#8a7a55", NO_VALUE = "#b9c0c7";
const RAMPS = {
  speed: ["#5c0a26", "#c62a2a", "#f08a30", "#ecd36f", "#6fb5a3", "#2b7a9b"],
  amount: ["#fffef5", "#fdd98a", "#f9a04e", "#e4583b", "#a81d5c", "#45125f"],
  signed: ["#17528f", "#6fa6d6", "#e4e6e8", "#ee8f68", "#a8201a"],
  error: ["#eee8da", "#f2b95c", "#de5d32", "#7a0c2e"],
};
const SHADES = 48;

/** From low to high. With a power below 1 the small values get more of the colours. An open end says so in the key. */
class ColourScale {
  constructor({ ramp, low, high, power = 1, open = false, reversed = false }) {
    const stops = (reversed ? ramp.toReversed() : ramp).map((hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)));
    this.palette = range(SHADES + 1).map((shade) => {
      const along = (shade / SHADES) * (stops.length - 1), from = Math.min(Math.floor(along), stops.length - 2);
      return `rgb(${stops[from].map((value, at) => Math.round(value + (stops[from + 1][at] - value) * (along - from)))})`;
    });
    Object.assign(this, { low, high, power, open, ramp });
  }

  /** A position in the palette, or -1 for no value. */
  shade(value) {
    return known(value) ? Math.round(SHADES * clamp((value - this.low) / (this.high - this.low), 0, 1) ** this.power) : -1;
  }

  colour(shade) {
    return this.palette[shade] ?? NO_VALUE;
  }

  /** The shades in the order of drawing, so that those that call for attention lie on top. */
  get order() {
    const calm = this.ramp === RAMPS.speed ? SHADES : this.low < 0 ? SHADES / 2 : 0;
    return [-1, ...range(SHADES + 1).sort((a, b) => Math.abs(a - calm) - Math.abs(b - calm))];
  }

  /** It is SVG, since printing leaves backgrounds out. */
  key(title) {
    const { low, high, power, open } = this, holder = element("div.scale", element("span", title));
    const bar = drawn(holder, "svg", { viewBox: `0 0 ${SHADES + 1} 1`, preserveAspectRatio: "none", "aria-hidden": true });
    this.palette.forEach((fill, x) => drawn(bar, "rect", { x, width: 1.5, height: 1, fill }));
    const labels = [0, 0.5, 1].map((at) => (low < 0 ? signed : figure)(low + (high - low) * at ** (1 / power)));
    if (open) [labels[0], labels[2]] = [`${low < 0 ? "≤ " : ""}${labels[0]}`, `≥ ${labels[2]}`];
    holder.append(element("div.ends", ...labels.map((label) => element("span", label))));
    return holder;
  }
}

/** One entry of a key: a small picture of these SVG shapes, each [tag, attributes], and what it stands for. */
function keyEntry(name, ...shapes) {
  const entry = element("span.entry"), picture = drawn(entry, "svg", { viewBox: "0 0 18 14", "aria-hidden": true });
  for (const [tag, attributes] of shapes) drawn(picture, tag, attributes);
  entry.append(name);
  return entry;
}

const patchEntry = (name, fill, opacity = 1) => keyEntry(name, ["rect", { x: 1, y: 2, width: 16, height: 10, rx: 2, fill, opacity }]);
