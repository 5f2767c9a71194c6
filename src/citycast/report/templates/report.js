// The report: one target at a time, its charts, and the links from its tables to the explorer.
const places = new Places(REPORT.places), scenes = [];
const explorer = new Explorer(TILES, drawCharts);

function drawCharts() {
  for (const holder of document.querySelectorAll("[data-target]:not([hidden]) [data-chart]")) {
    labelledChart(holder, REPORT.targets[explorer.target].charts[holder.dataset.chart]);
  }
}

function showTarget(wanted) {
  const target = Math.min(wanted, REPORT.targets.length - 1);
  for (const part of document.querySelectorAll("[data-target]")) part.hidden = Number(part.dataset.target) !== target;
  segments(byId("targets"), REPORT.targets.map(({ scene }) => inUnit(capital(scene.noun), scene.unit)), target, (at) => {
    showTarget(at);
    explorer.set({});
  });
  explorer.show(places, (scenes[target] ??= new Scene(REPORT.targets[target].scene)), target);
  drawCharts();
}

for (const link of document.querySelectorAll("[data-place], [data-row]")) {
  link.onclick = () => {
    const { place, row } = link.dataset, { scene } = explorer, lead = scene.steps.length - 1;
    if (row) explorer.showRow(Number(row), lead);
    if (place) explorer.go(Number(place));
    else {
      const miss = (one) => Math.abs(scene.forecast(explorer.frame, lead, one) - scene.actual(explorer.row, one));
      explorer.set({ view: "error", place: Math.max(leastBy(scene.tops, (_, one) => -miss(one)), 0) });
      explorer.map.showWhole();
    }
    byId("explorer").scrollIntoView();
    byId("place-name").focus({ preventScroll: true });
  };
}

onhashchange = () => {
  showTarget(askedTarget());
  explorer.follow(asked());
};
byId("targets").hidden = REPORT.targets.length < 2;
showTarget(askedTarget());
