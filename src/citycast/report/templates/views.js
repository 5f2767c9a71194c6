// What the map can be coloured by. A lead of NOW stands for the readings at the cutoff.
const NOW = -1, SOON_SECONDS = 1800;

/** The lead that is looked ahead to: the chosen one, or from the present the one nearest to half an hour. */
function leadAhead(scene, lead) {
  return lead === NOW ? leastBy(scene.steps, (step) => Math.abs(step * scene.stepSeconds - SOON_SECONDS)) : lead;
}

function quantile(values, share) {
  const sorted = values.filter((value) => value > 0).sort((a, b) => a - b);
  return sorted[Math.floor(share * sorted.length)] ?? 1;
}

const rounded = (size, way = Math.ceil) => roundUp(size / 10) * way(size / roundUp(size / 10) - 1e-6);

/** A speed's scale ends at free flow. Any other reaches the largest value that the page holds. */
function scalesOf({ kind, zero, tops, largest, errors }) {
  const isSpeed = kind === "speed", top = quantile(tops, isSpeed ? 0.5 : 0.99), high = isSpeed ? rounded(top, Math.round) : rounded(Math.max(top, largest));
  const widest = rounded((isSpeed ? 0.4 : 0.25) * top), diverging = { ramp: RAMPS.signed, low: -widest, high: widest, open: true };
  const level = zero ? { ramp: RAMPS.signed, low: -high, high } : { ramp: isSpeed ? RAMPS.speed : RAMPS.amount, low: 0, high, open: isSpeed, power: kind === "count" ? 0.5 : 1 };
  return {
    level: new ColourScale(level),
    difference: new ColourScale({ ...diverging, reversed: isSpeed }),
    miss: new ColourScale(diverging),
    error: errors && new ColourScale({ ramp: RAMPS.error, low: 0, high: rounded(quantile(errors, 0.98)), open: true }),
  };
}

/** By their names in the address, each {label, title, scale, value(place)}. Only a report has actual values. */
function viewsOf(scene, frame, lead) {
  const scales = (scene.colourScales ??= scalesOf(scene)), { noun, errors } = scene, ahead = leadAhead(scene, lead);
  const row = lead === NOW ? scene.cutoffs[frame] : scene.target(frame, lead);
  const level = (place) => (lead === NOW ? scene.present(frame, place) : scene.forecast(frame, lead, place));
  const what = lead === NOW ? `${capital(noun)} now` : `Forecast ${noun}`, view = (label, title, scale, value) => ({ label, title, scale, value });
  const views = {
    forecast: view(errors ? "Forecast" : capital(noun), what, scales.level, level),
    actual: errors && view("Actual", `Actual ${noun}`, scales.level, (place) => scene.actual(row, place)),
    change: view("Change", `Forecast change in ${scene.leads[ahead]}`, scales.difference, (place) => scene.forecast(frame, ahead, place) - scene.present(frame, place)),
    usual: scene.hasUsual && view("Against usual", `${what} minus usual`, scales.difference, (place) => level(place) - scene.usual(row, place)),
    error: errors && view("Error", "Forecast minus actual", scales.miss, (place) => level(place) - scene.actual(row, place)),
    "mean-error": errors && view("Mean error", `${scene.metric.toUpperCase()} over the whole span`, scales.error, (place) => errors[place] ?? NaN),
  };
  return new Map(Object.entries(views).filter(([, one]) => one));
}
