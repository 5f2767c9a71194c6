// What the live page says of its own trustworthiness. Ages go on growing while the service does not answer.
const NEW_MODEL_SECONDS = DAY;

/** Each notice is {id, level, text}, and perhaps an action [label, callback]. "since" is the seconds since the state came. */
function noticesOf({ state, view, places, boards, lost }, since, openDark) {
  const found = [lost && { id: "lost", level: "alarm", text: `${lost}${state ? ` Nothing here has been updated for ${lasting(since)}.` : ""}` }];
  if (!state) return found.filter(Boolean);
  const { freshness, refused, replaced_seconds: replaced } = state;
  if (freshness && freshness.age_seconds + since > freshness.stale_after_seconds) {
    const text = `This forecast is out of date. Most ${places.noun}s last reported for ${dated(freshness.time, view.scene.stepSeconds, true)}, ${lasting(freshness.age_seconds + since)} ago.`;
    found.push({ id: "stale", level: "alarm", text });
  }
  if (state.ready && view.dark.length) {
    const count = view.dark.length, text = `${figure(count, 0)} of ${counted(places.ids.length, places.noun)} ${count === 1 ? "is" : "are"} dark, and forecast from usual values and neighbours.`;
    found.push({ id: "dark", level: "warning", text, action: ["List them", openDark] });
  }
  if (refused) {
    const what = refused.count > 1 ? `${figure(refused.count, 0)} posts of readings were refused, the last` : "A post of readings was refused";
    const text = `${what} ${lasting(refused.age_seconds + since)} ago: ${refused.cause}${refused.over ? " A later one was taken." : ""}`;
    found.push({ id: "refused", level: refused.over ? "warning" : "alarm", text });
  }
  if (replaced !== null && replaced + since < NEW_MODEL_SECONDS) {
    const text = `The model changed ${lasting(replaced + since)} ago. It has learnt from readings up to ${state.model.learnt_until.slice(0, 16).replace("T", " ")}.`;
    found.push({ id: "replaced", level: "news", text });
  }
  found.push(...[...state.warnings, ...(boards?.problems ?? [])].map((text, index) => ({ id: `warning-${index}`, level: "warning", text })));
  return found.filter(Boolean);
}

/** A notice stays the same element while its age changes, so that a screen reader says it once. */
function showNotices(notices) {
  const holder = byId("notices"), key = notices.map(({ id, level }) => id + level).join();
  if (holder.dataset.key !== key) {
    holder.dataset.key = key;
    holder.replaceChildren(...notices.map(({ id, level, action }) => {
      const made = element(`p.notice.${level}`, element("span"), action && button("button.link", action[1], action[0]));
      return Object.assign(made, { id: `notice-${id}` });
    }));
    byId("spoken").textContent = notices.map(({ text }) => text).join(" ");
  }
  notices.forEach(({ text }, index) => {
    const words = holder.children[index].firstChild;
    if (words.textContent !== text) words.textContent = text;
  });
}
