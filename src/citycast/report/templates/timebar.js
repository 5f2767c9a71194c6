// The slider, with its steps, its play button and its marks. It stands at one of some times.
const PLAY_MILLISECONDS = 450;

class TimeBar {
  constructor(move) {
    this.slider = byId("slider");
    const by = (count) => move(clamp(this.slider.valueAsNumber + count, 0, this.times.length - 1));
    this.slider.oninput = () => by(0);
    byId("earlier").onclick = () => by(-1);
    byId("later").onclick = () => by(1);
    byId("play").onclick = () => {
      this.playing = this.playing ? clearInterval(this.playing) : setInterval(() => move((this.slider.valueAsNumber + 1) % this.times.length), PLAY_MILLISECONDS);
      byId("play").setAttribute("aria-pressed", Boolean(this.playing));
    };
  }

  show(times, at, text) {
    this.slider.max = times.length - 1;
    this.slider.value = at;
    this.slider.setAttribute("aria-valuetext", text);
    byId("when").textContent = text;
    byId("stepping").hidden = times.length < 2;
    const key = [times.length, times[0], times.at(-1), this.slider.clientWidth].join();
    if (key !== this.key) Object.assign(this, { times, key }).#mark();
  }

  /** Where each day begins or, within a day or two, at round times. A mark has its label if there is room. */
  #mark() {
    const { times } = this, width = this.slider.clientWidth, days = times.map((time) => Math.floor(time / DAY));
    const marks = times.at(-1) - times[0] > 1.5 * DAY
      ? range(times.length).filter((at) => !at || days[at] !== days[at - 1]).map((at) => [at, dayOf(times[at])])
      : timeTicks(times[0], times.at(-1), Math.max(width / 60, 1)).map(([time, label]) => [times.indexOf(time), label]).filter(([at]) => at >= 0);
    let free = -Infinity;
    byId("marks").replaceChildren(...marks.flatMap(([at, label]) => {
      const share = at / Math.max(times.length - 1, 1), length = 6 * label.length + 6, isLabelled = share * width >= free && share * width + length < width + 8;
      if (isLabelled) free = share * width + length;
      if (!isLabelled && marks.length > width / 6) return [];
      const mark = element("span", isLabelled && label);
      mark.style.left = `${100 * share}%`;
      return [mark];
    }));
  }
}
