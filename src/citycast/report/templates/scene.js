// One target's values, as scene.py packed them. Rows number the steps of the readings, and only some are held.
const MISSING = 65535;

function unpack(text) {
  if (Uint8Array.fromBase64) return new Uint16Array(Uint8Array.fromBase64(text).buffer);
  const binary = atob(text), bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Uint16Array(bytes.buffer);
}

class Scene {
  constructor(data) {
    Object.assign(this, data);
    this.values = Object.fromEntries(Object.entries(data.values).map(([name, text]) => [name, unpack(text)]));
    this.rowIndex = new Map(data.rows.map((row, index) => [row, index]));
    this.scales = Float64Array.from(data.powers, (power) => 2 ** power);
    this.hasUsual = "usual" in data.values;
  }

  #value(table, index, place) {
    const at = index * this.scales.length + place, packed = at < table?.length ? table[at] : MISSING;
    return packed === MISSING ? NaN : (packed - this.zero) * this.scales[place];
  }

  actual(row, place) {
    return this.#value(this.values.actual, this.rowIndex.get(row), place);
  }

  usual(row, place) {
    return this.#value(this.values.usual, this.rowIndex.get(row), place);
  }

  /** A frame is a position among the cutoffs, and a lead one among the steps. The name may also be low or high. */
  forecast(frame, lead, place, name = "forecast") {
    return this.#value(this.values[name], frame * this.steps.length + lead, place);
  }

  /** The reading at a cutoff or, since that step may still be coming in, at the one before. */
  present(frame, place) {
    const own = this.actual(this.cutoffs[frame], place);
    return known(own) ? own : this.actual(this.cutoffs[frame] - 1, place);
  }

  target(frame, lead) {
    return this.cutoffs[frame] + this.steps[lead];
  }

  time(row) {
    return this.times[this.rowIndex.get(row)];
  }

  dated(row, withYear) {
    return dated(this.time(row), this.stepSeconds, withYear);
  }

  briefly(row, from) {
    return briefly(this.time(row), this.time(from), this.stepSeconds);
  }

  /** A figure with its unit. */
  amount(value) {
    return withUnit(figure(value), this.unit);
  }

  /** The rows that a chart of a frame has. */
  around(frame, before = this.context) {
    const cutoff = this.cutoffs[frame];
    return this.rows.filter((row) => row >= cutoff - before && row <= cutoff + this.steps.at(-1));
  }

  /** The axis of a chart of these rows. */
  axis(rows) {
    const times = rows.map((row) => this.time(row));
    const rowAt = (second) => {
      const next = times.findIndex((time) => time >= second);
      return rows[next] - (times[next] - second) / this.stepSeconds;
    };
    const ticks = (most) => timeTicks(times[0], times.at(-1), most, this.stepSeconds).map(([second, ...labels]) => [rowAt(second), ...labels]);
    return { span: [rows[0], rows.at(-1)], ticks };
  }
}
