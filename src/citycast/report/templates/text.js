// Elements, numbers and times as the pages write them. Text only ever goes into textContent.
const byId = (id) => document.getElementById(id);
const known = Number.isFinite;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const range = (length) => Array.from({ length }, (_, index) => index);
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** As in element("p.hint", "text", child). Children that are null or false are left out. */
function element(selector, ...children) {
  const [tag, ...classes] = selector.split("."), made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.filter(Boolean));
  return made;
}

function button(selector, onclick, ...children) {
  return Object.assign(element(selector, ...children), { type: "button", onclick });
}

/** Buttons of which one is pressed. They are made anew only if their labels change, so that the focus stays. */
function segments(holder, labels, chosen, choose) {
  if (labels.join() !== [...holder.children].map((one) => one.textContent).join()) {
    holder.replaceChildren(...labels.map((label) => button("button", null, label)));
  }
  [...holder.children].forEach((one, index) => {
    one.onclick = () => choose(index);
    one.setAttribute("aria-pressed", index === chosen);
  });
}

/** Adds an SVG element to its parent. */
function drawn(parent, tag, attributes, text = "") {
  const made = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

/** The position of the first item whose score is lowest, or -1 if none has one. */
function leastBy(items, score) {
  let [best, least] = [-1, Infinity];
  items.forEach((item, index) => {
    const own = score(item, index);
    if (own < least) [best, least] = [index, own];
  });
  return best;
}

/** The smallest of 1, 2, 5, 10, 20 and so on that is no less than the size. */
function roundUp(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * [1, 2, 5, 10].find((multiple) => multiple * power >= size * 0.999);
}

const numberFormats = new Map();

function figure(value, decimals) {
  if (!known(value)) return "–";
  const size = Math.abs(value), most = decimals ?? (size >= 100 ? 0 : size >= 1 ? 1 : 2);
  const options = { maximumFractionDigits: most, minimumFractionDigits: decimals ?? 0, signDisplay: "negative" };
  const key = [most, decimals].join();
  if (!numberFormats.has(key)) numberFormats.set(key, new Intl.NumberFormat("en", options));
  return numberFormats.get(key).format(value).replace("-", "−");
}

const roughly = (value) => figure(value, Math.abs(value) >= 10 ? 0 : undefined);
const signed = (value) => (value > 0 && figure(value) !== "0" ? "+" : "") + figure(value);
const withUnit = (text, unit) => (unit && text !== "–" ? `${text}${unit === "%" ? "" : " "}${unit}` : text);
const inUnit = (text, unit) => (unit ? `${text} (${unit})` : text);
const counted = (count, noun) => `${figure(count, 0)} ${noun}${count === 1 ? "" : "s"}`;

// Times are seconds since 1970 on the city's own clock, whatever the viewer's is.
const DAY = 86400;
const isoTime = (second) => new Date(1000 * second).toISOString().slice(0, second % 60 ? 19 : 16);
const clockTime = (second) => isoTime(second).slice(11);

function dayOf(second, withYear = false) {
  const [weekday, day, month, year] = new Date(1000 * second).toUTCString().split(/,? /);
  return `${weekday} ${Number(day)} ${month}${withYear ? ` ${year}` : ""}`;
}

function dated(second, stepSeconds, withYear = false) {
  return stepSeconds >= DAY ? dayOf(second, true) : `${dayOf(second, withYear)}, ${clockTime(second)}`;
}

/** Without the day, if it is near enough to another time. */
function briefly(second, other, stepSeconds) {
  return stepSeconds < DAY && Math.abs(second - other) <= DAY / 2 ? clockTime(second) : dated(second, stepSeconds);
}

function lasting(seconds) {
  const [size, unit] = [[365 * DAY, "year"], [DAY, "day"], [3600, "hour"], [60, "minute"]].find(([one]) => seconds >= 2 * one) ?? [1, "second"];
  return counted(Math.floor(Math.max(seconds, 0) / size), unit);
}

/** At most so many round times, as [second, label, date]. The first of each day, or of each year, has the date. */
function timeTicks(first, last, most, least = 0) {
  const gaps = [60, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, ...[1, 2, 7, 14, 28, 91, 182, 364].map((days) => days * DAY)];
  const gap = gaps.find((one) => one >= least && (last - first) / one <= most) ?? gaps.at(-1) * Math.ceil((last - first) / most / gaps.at(-1));
  const seconds = range(Math.floor(last / gap) - Math.ceil(first / gap) + 1).map((index) => (Math.ceil(first / gap) + index) * gap);
  const parts = (second) => (gap < DAY ? [clockTime(second), dayOf(second)] : [dayOf(second).slice(4), isoTime(second).slice(0, 4)]);
  return (seconds.length ? seconds : [first]).map((second, index) => {
    const [label, date] = parts(second);
    return [second, label, index && parts(seconds[index - 1])[1] === date ? "" : date];
  });
}
