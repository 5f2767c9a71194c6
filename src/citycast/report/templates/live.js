// The service's page: it asks for the newest state every few seconds.
const ASKING_MILLISECONDS = 5000, LATE_MILLISECONDS = 20000, GIVING_UP_MILLISECONDS = 60000;
const NO_ANSWER = "The service does not answer.";
const HOME = location.origin + location.pathname.replace(/\/?$/, "/");
const live = { target: askedTarget(), heard: Date.now(), answered: Date.now(), patience: LATE_MILLISECONDS };
const explorer = new Explorer(TILES, drawScores);

function drawScores() {
  const scores = live.state?.ready && live.view.scores, day = scores?.last_day;
  byId("scores").hidden = !day;
  if (!day) return;
  const { metric, left_out: left, periods, starts } = scores, { unit, band, steps } = live.view.scene, names = Object.keys(day);
  const row = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  const held = metric === "rmse" ? "weighted_coverage" : "coverage";
  const rows = names.map((name) => row("td", [name, figure(day[name].mae, 2), figure(day[name].rmse, 2), withUnit(figure(day[name][held], 0), "%")]));
  rows[0].className = "ours";
  byId("scores-table").replaceChildren(row("th", ["Method", inUnit("MAE", unit), inUnit("RMSE", unit), "In band"]), ...rows);
  byId("scores-hint").textContent = `${counted(day[names[0]].count, "forecast value")} checked against the readings that followed`
    + (steps.at(-1) > 1 ? `; a reading checks up to ${steps.at(-1)} of them, one for each time ahead.` : ".")
    + (left?.count ? ` ${figure(left.count, 0)} more met faulty readings and were left out${left.mae === null ? "" : `; against those the MAE is ${withUnit(figure(left.mae), unit)}`}.` : "");
  byId("in-band").textContent = band ? `“In band” should be about ${band}%.` : "";

  const length = starts.every((start) => (start - starts[0]) % DAY === 0) && starts.length > 1 ? DAY : 3600;
  const spaced = starts.flatMap((start, at) => (start - starts[at - 1] > 1.5 * length ? [[start - length], [start, periods[at]]] : [[start, periods[at]]]));
  byId("drift-hint").textContent = `${metric.toUpperCase()}, by when the forecast was made`;
  chart(byId("drift"), {
    lines: sharing(spaced.map(([start]) => start), names.map((name) => ({ name, y: spaced.map(([, period]) => period?.scores[name][metric]) }))),
    span: [starts[0], starts.at(-1)],
    ticks: (most) => timeTicks(starts[0], starts.at(-1), most, length),
    describe: (start) => dated(start, 0),
    label: "Error over time",
    unit,
  });
}

function drawStatus() {
  const { state, view } = live, since = (Date.now() - live.heard) / 1000;
  const lost = live.problem ?? (Date.now() - live.answered > live.patience && NO_ANSWER);
  const notices = noticesOf({ ...live, lost }, since, () => explorer.lists.open("dark"));
  const isDoubtful = notices.some(({ id }) => id === "lost" || id === "stale"), age = state?.freshness?.age_seconds + since;
  showNotices(notices);
  byId("status").className = isDoubtful ? "alarm" : state?.ready ? "good" : "";
  byId("status").textContent = lost ? "No connection" : isDoubtful ? "Out of date" : state?.ready ? "Live" : "Waiting";
  if (!state) return;
  const made = state.ready && dated(explorer.scene.time(view.scene.cutoffs[0]), view.scene.stepSeconds, true);
  byId("headline").textContent = made ? `Forecast from ${made}` : "No forecast yet";
  byId("freshness").textContent = !made ? "" : age < 0 ? "The readings are ahead of the service's clock" : `Readings ${lasting(age)} old`;
}

function show(state) {
  Object.assign(live, { state, heard: Date.now(), problem: null, view: state.view ?? live.view });
  if (state.places) live.places = new Places(state.places);
  document.title = `${state.title} · live forecast`;
  byId("title").textContent = state.title;
  byId("targets").hidden = state.targets.length < 2;
  segments(byId("targets"), state.targets.map(({ noun, unit }) => inUnit(capital(noun), unit)), state.target, async (target) => {
    live.target = target;
    await update();
    if (explorer.scene) explorer.set({});
  });
  byId("empty").hidden = !state.empty;
  byId("explorer").hidden = !state.ready;
  if (state.view) showView();
  if (state.view || !state.ready) drawScores();
}

function showView() {
  const { state, view, places } = live, scene = new Scene(view.scene), given = live.boards?.target === state.target && live.boards;
  const dark = new Map(view.dark.map((one) => [one.place, `Dark: ${darkWords(one, scene)}`]));
  const boards = given ? ["route", "group"].flatMap((kind) => given[`${kind}s`].map((own) => boardOf(kind, own, given.times, { scene, places, dark }))) : [];
  explorer.show(places, scene, state.target, { lists: () => watchlists(explorer, view), boards, dark });
}

/** The service's answer, or else the problem in words. Neither, if it was asked again meanwhile, as for another target. */
async function ask(route, query) {
  const turn = (live.turn = Symbol()), control = new AbortController(), timer = setTimeout(() => control.abort(), GIVING_UP_MILLISECONDS);
  const outcome = await fetch(`${HOME}${route}?${new URLSearchParams(query)}`, { signal: control.signal, headers: { "X-Requested-With": "fetch" } }).then(async (reply) => {
    if (reply.status === 401) return { problem: "The token is wrong, or has changed. Reload the page to sign in again." };
    return reply.ok ? { answer: await reply.json() } : { problem: `The service does not answer (status ${reply.status}).` };
  }).catch(() => ({ problem: NO_ANSWER }));
  clearTimeout(timer);
  if (!outcome.problem) live.answered = Date.now();
  return turn === live.turn ? outcome : {};
}

async function update() {
  const { target, state: last } = live, have = last?.ready && { have: last.version, places: last.places_version };
  const { answer: state, problem } = await ask("state", { target, ...have });
  if (state) show(state);
  live.problem = problem ?? live.problem;
  drawStatus();
  if (!state?.has_boards) return;
  const banded = explorer.named ? `${explorer.named.kind}s` : "none";
  live.patience = explorer.named ? GIVING_UP_MILLISECONDS : LATE_MILLISECONDS; // bands keep the service busy
  const { answer: boards } = await ask("state/boards", { target: state.target, banded, have: live.boards?.version ?? "" });
  live.patience = LATE_MILLISECONDS;
  if (!boards) return;
  live.boards = { ...boards, target: state.target };
  showView();
  drawStatus();
}

async function refresh() {
  try {
    await update();
  } finally {
    setTimeout(refresh, ASKING_MILLISECONDS);
  }
}

onhashchange = async () => {
  const wanted = asked();
  live.target = askedTarget();
  await update();
  if (explorer.scene) explorer.follow(wanted);
};
byId("curl").append(`'${HOME}readings'`);
setInterval(drawStatus, 1000);
refresh();
