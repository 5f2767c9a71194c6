// Finding a place by its id, name or road, a group or a route, or a name on the base map. It forgives a slip.
const MOST_FOUND = 8;

/** Without case and accents, and with letters apart from digits, so that "I-405" and "i405" are alike. */
const wordsOf = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().match(/\p{L}+|\p{N}+/gu) ?? [];

/** Whether two words differ by one letter that is wrong, lacking or extra, or by two that are swapped. */
function differByASlip(a, b) {
  if (Math.abs(a.length - b.length) > 1) return false;
  let same = 0;
  while (same < a.length && a[same] === b[same]) same++;
  const alike = (skipped, others) => a.slice(same + skipped) === b.slice(same + others);
  return alike(1, 1) || alike(1, 0) || alike(0, 1) || (a[same] === b[same + 1] && a[same + 1] === b[same] && alike(2, 2));
}

const SLIP = 10;

/** Lower is better, and Infinity is no match. A word of a letter or two may be lacking, as the "I" of "I-405" may. */
function mismatch(word, words) {
  if (words.includes(word)) return 0;
  if (words.some((one) => one.startsWith(word))) return 1;
  if (word.length > 2 && words.some((one) => one.includes(word))) return 2;
  if (word.length > 3 && words.some((one) => differByASlip(word, one))) return SLIP;
  return /^\p{L}{1,2}$/u.test(word) && /^[a-z]+$/.test(word) ? 4 : Infinity;
}

/** The best entries {label, detail} for a text, and whether the first may be taken without asking. */
function bestMatches(entries, text) {
  const asked = wordsOf(text), joined = asked.join("");
  const scored = entries.map((entry) => {
    entry.own ??= wordsOf(entry.label).join("");
    entry.words ??= wordsOf(`${entry.label} ${entry.detail}`);
    if (entry.label === text.trim()) return [-2, entry];
    if (joined && entry.own === joined) return [-1, entry];
    const each = asked.map((word) => mismatch(word, entry.words));
    return [each.some((one) => one !== 4) ? each.reduce((a, b) => a + b) : Infinity, entry];
  }).filter(([score]) => known(score)).sort((a, b) => a[0] - b[0]);
  const isSure = scored[0]?.[0] < SLIP || !/\d/.test(text); // a number that is one off is another sensor
  return { found: scored.filter(([score]) => !isSure || scored[0][0] >= SLIP || score < SLIP).map(([, entry]) => entry), isSure };
}

class Search {
  constructor(input, list, entries) {
    Object.assign(this, { input, list, entries, found: [] });
    input.oninput = () => this.#look();
    input.onblur = () => this.#close();
    list.onmousedown = (event) => event.preventDefault(); // which would close it before the click
    input.onkeydown = (event) => {
      const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (by && this.found.length) this.#activate(clamp(this.active + by, 0, this.found.length - 1));
      else if (event.key === "Enter" && this.found[this.active]) this.#take(this.found[this.active]);
      else if (event.key === "Escape") this.#close();
      else return;
      event.preventDefault();
    };
  }

  #look() {
    const text = this.input.value;
    if (!text.trim()) return this.#close(text);
    const { found, isSure } = bestMatches(this.entries(), text);
    this.found = found.slice(0, MOST_FOUND);
    const options = this.found.map((entry, index) => {
      const option = element("li", element("b", entry.label), element("span", entry.detail));
      return Object.assign(option, { id: `found-${index}`, role: "option", onclick: () => this.#take(entry) });
    });
    const note = (words) => Object.assign(element("li.note", words), { role: "status" });
    const before = !found.length ? `Nothing matches “${text}”.` : !isSure && `There is no “${text}”. Did you mean one of these?`;
    const after = found.length > MOST_FOUND && `and ${figure(found.length - MOST_FOUND, 0)} more`;
    this.list.replaceChildren(...[before && note(before), ...options, after && note(after)].filter(Boolean));
    this.#open(true);
    this.#activate(isSure ? 0 : -1);
  }

  #open(isOpen) {
    this.list.hidden = !isOpen;
    this.input.setAttribute("aria-expanded", isOpen);
  }

  #activate(active) {
    this.active = active;
    this.list.querySelectorAll("[role=option]").forEach((option, index) => option.setAttribute("aria-selected", index === active));
    this.input.setAttribute("aria-activedescendant", this.found[active] ? `found-${active}` : "");
  }

  #take(entry) {
    this.#close();
    entry.go();
  }

  #close(text = "") {
    [this.input.value, this.found] = [text, []];
    this.#open(false);
  }
}
