// The figures and the chart of the place, group or route that is chosen.

/** A subject has a name, a unit, actual(row), usual(row), present(frame) and forecast(frame, lead, name). */
function placeSubject(scene, places, place, warning) {
  return {
    name: `${capital(places.noun)} ${places.ids[place]}`,
    about: [places.about(place), places.coordinates(place)].filter(Boolean).join(" · "),
    unit: scene.unit,
    warning,
    actual: (row) => scene.actual(row, place),
    usual: (row) => scene.usual(row, place),
    present: (frame) => scene.present(frame, place),
    forecast: (frame, lead, name) => scene.forecast(frame, lead, place, name),
  };
}

function drawFigures(scene, subject, frame, chosenLead) {
  const lead = leadAhead(scene, chosenLead), cutoff = scene.cutoffs[frame], target = scene.target(frame, lead);
  const tile = (name, ...values) => {
    const text = values.map((value) => figure(value)).join(" to ");
    return element("div", element("span", name), element("b", text), values.every(known) && element("small", subject.unit));
  };
  const of = (name) => subject.forecast(frame, lead, name), now = subject.present?.(frame);
  byId("place-name").textContent = subject.name;
  byId("place-about").textContent = subject.about;
  byId("place-warning").textContent = subject.warning ?? "";
  byId("place-figures").classList.toggle("stacked", subject.unit.length > 5);
  byId("place-figures").replaceChildren(...[
    !scene.errors && subject.present && tile("Now", now),
    tile(scene.errors ? "Forecast" : `In ${scene.leads[lead]}`, of("forecast")),
    known(of("low")) && tile(`${scene.band}% band`, of("low"), of("high")),
    scene.errors && tile("Actual", subject.actual(target)),
    scene.hasUsual && tile(`Usual at ${scene.briefly(target, cutoff)}`, subject.usual(target)),
  ].filter(Boolean));
}

function drawChart(scene, subject, frame, lead, height) {
  const { cutoffs, steps, band } = scene, cutoff = cutoffs[frame], rows = scene.around(frame, subject.present ? scene.context : 0);
  // A horizon of a step or two draws no curve, so the forecasts from the earlier cutoffs are joined instead.
  const isTrack = steps.length < 3 && cutoffs.length > 1;
  const shown = isTrack ? range(frame + 1).filter((one) => cutoffs[one] >= rows[0]).map((one) => [one, lead]) : range(steps.length).map((one) => [frame, one]);
  const points = (...names) => shown.map((at) => [scene.target(...at), ...names.map((name) => subject.forecast(...at, name))]);
  const lines = [
    { name: "forecast", colour: ACCENT, thick: true, dot: scene.target(frame, leadAhead(scene, lead)), points: points("forecast") },
    subject.present && { name: "actual", colour: INK, points: rows.map((row) => [row, subject.actual(row)]) },
    scene.hasUsual && { name: "usual", colour: USUAL, dashed: true, points: rows.map((row) => [row, subject.usual(row)]) },
  ];
  chart(byId("place-chart"), {
    ...scene.axis(rows),
    lines: lines.filter(Boolean),
    band: known(subject.forecast(frame, 0, "low")) && { name: `${band}% band`, points: points("low", "high") },
    unit: subject.unit,
    label: `${subject.name}: the readings, the usual values and the forecast`,
    describe: (row) => scene.dated(row),
    mark: subject.present && [cutoff, scene.errors ? "forecast made" : "now"],
    height,
  });
}
