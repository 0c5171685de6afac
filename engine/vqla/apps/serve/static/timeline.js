// The lanes under the picture. The server sends only what the stretch in view needs, however long the recording is.

import { $, clamp, clearedContext, clock, element, font } from "./dom.js";

const [AXIS, ROW, BAR] = [24, 19, 16];
const TICKS_S = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 86400];
const SHORTEST_VIEW_S = 4;
const LIVE_VIEW_S = 120;
const SNAP = 4; // pixels within which a click goes to the start of a bar

export class Timeline {
  #link;
  #model;
  #seek;
  #source = null;
  #questions = [];
  #lanes = [];
  #span = null; // the seconds in view; null is all of them
  #from = 0;
  #time = 0;
  #dragging = false;
  #asking = false; // one request is under way, and only the newest waits
  #outdated = false;

  constructor(link, model, seek) {
    [this.#link, this.#model, this.#seek] = [link, model, seek];
    const tracks = $("tracks");
    new ResizeObserver(() => this.#moved()).observe(tracks);
    tracks.onpointerdown = (event) => {
      if (event.button || !this.#source || this.#source.live) return;
      tracks.setPointerCapture(event.pointerId);
      this.#dragging = true;
      this.#point(event);
    };
    tracks.onpointermove = (event) => this.#point(event);
    tracks.onlostpointercapture = () => (this.#dragging = false);
    tracks.onpointerleave = () => ($("tip").hidden = true);
    tracks.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  open(source) {
    [this.#source, this.#lanes, this.#span] = [source, [], source?.live ? LIVE_VIEW_S : null];
    this.#asking = false;
    this.#name();
    clearedContext($("timeline"));
    this.#moved();
  }

  setQuestions(questions) {
    this.#questions = questions;
    this.#moved();
  }

  receive({ lanes, length_s }) {
    this.#source.length_s = length_s;
    this.#lanes = lanes;
    this.#asking = false;
    this.#name();
    if (this.#outdated) this.#moved();
    else this.#draw();
  }

  // The view turns the page when the playhead leaves it.
  setTime(time) {
    const [start, end] = this.#view();
    const changed = time !== this.#time;
    this.#time = time;
    if (changed && this.#span && !this.#dragging && (time < start || time > end)) {
      this.#from = time - this.#span * (this.#source.live ? 0.7 : 0.1);
      this.#moved();
    }
    this.#placePlayhead();
  }

  zoom(factor, about = this.#time) {
    const [start, end] = this.#view();
    const whole = Math.max(this.#source.length_s, this.#source.live ? LIVE_VIEW_S : 0);
    const span = Math.max(SHORTEST_VIEW_S, (end - start) / factor);
    this.#from = about - clamp((about - start) / (end - start), 0, 1) * span;
    this.#span = span < whole ? span : this.#source.live ? whole : null;
    this.#moved();
  }

  // Why the model could not look at that time, if it could not.
  unseenAt(time) {
    return this.#at(this.#lanes.at(-1), time)?.[2];
  }

  // The phase or the step at that time, as an answer, if it has been scanned.
  stageAt(kind, time) {
    const lane = ["phase", "step"].includes(kind) && this.#lanes.find((lane) => lane.kind === kind);
    const index = lane ? lane.intervals.findIndex(([start, end]) => start <= time + 1e-5 && time + 1e-5 < end) : -1;
    return index >= 0 && { answer: lane.intervals[index][2], confidence: lane.confidences[index] };
  }

  #at(lane, time) {
    return lane?.intervals.find(([start, end]) => start <= time && time < end);
  }

  #view() {
    const { length_s, live } = this.#source;
    if (!this.#span) return [0, length_s || 1];
    const start = clamp(this.#from, 0, live ? Math.max(length_s, this.#time) : length_s - this.#span);
    return [start, start + this.#span];
  }

  #moved() {
    if (!this.#source) return;
    this.#draw();
    this.#outdated = this.#asking;
    if (this.#asking) return;
    this.#asking = true;
    const columns = Math.max(1, $("tracks").clientWidth);
    this.#link.send("view", { range: this.#span && this.#view(), columns, questions: this.#questions });
  }

  #x(time) {
    const [start, end] = this.#view();
    return ((time - start) / (end - start)) * $("timeline").width / devicePixelRatio;
  }

  #timeAt({ clientX }) {
    const [[start, end], { left, width }] = [this.#view(), $("tracks").getBoundingClientRect()];
    return start + clamp((clientX - left) / width, 0, 1) * (end - start);
  }

  #point(event) {
    if (!this.#source) return;
    const time = this.#timeAt(event);
    const row = Math.floor((event.clientY - $("tracks").getBoundingClientRect().top - AXIS) / ROW);
    const [lane, unseen] = [this.#lanes[row], this.#model.unseen[this.unseenAt(time)]];
    let text = unseen?.title ?? "";
    if (lane && !unseen && lane.kind !== "unseen" && time < this.#source.length_s) {
      const interval = this.#at(lane, time);
      text = interval ? interval[2] || "in view" : "not in view";
      if (lane.kind === "tool") text = `${lane.name}: ${text}`;
    }
    const tip = Object.assign($("tip"), { hidden: false });
    tip.textContent = `${clock(time, 1)}   ${text}`.trim();
    const half = tip.offsetWidth / 2;
    tip.style.left = `${clamp(event.clientX, half, innerWidth - half)}px`;
    tip.style.top = `${event.clientY - 12}px`;
    const start = lane?.intervals.find(([start]) => Math.abs(this.#x(start) - this.#x(time)) <= SNAP)?.[0];
    if (this.#dragging) this.#seek(start ?? time);
  }

  #wheel(event) {
    const sideways = event.deltaX || (event.shiftKey ? event.deltaY : 0);
    if (event.ctrlKey || event.metaKey) this.zoom(2 ** (-clamp(event.deltaY, -100, 100) / 100), this.#timeAt(event));
    else if (sideways && this.#span) {
      this.#from = this.#view()[0] + (sideways / $("tracks").clientWidth) * this.#span;
      this.#moved();
    } else return;
    event.preventDefault();
  }

  #questionOf(lane) {
    const fits = { tool: (q) => q.subject === lane.name, answer: (q) => q.text === lane.name }[lane.kind];
    return fits && this.#model.questions.find(fits);
  }

  #colour(lane, label) {
    if (lane.kind === "unseen") return this.#model.unseen[label].colour;
    const kind = { tool: "state", answer: this.#questionOf(lane)?.kind }[lane.kind] ?? lane.kind;
    return this.#model.colours[kind]?.[label] ?? this.#questionOf(lane).colour;
  }

  #name() {
    const item = (colour, text) =>
      element("li", { colour, title: text }, element("span", { className: "dot" }), element("span", {}, text));
    const heading = (lane) => (lane.kind === "unseen" ? "could not see" : lane.name);
    $("lane-names").replaceChildren(...this.#lanes.map((lane) => item(this.#questionOf(lane)?.colour, heading(lane))));
    const legend = new Map();
    for (const lane of this.#lanes.filter(({ kind }) => kind !== "answer")) {
      for (const label of new Set(lane.intervals.map((interval) => interval[2]).filter(Boolean))) {
        legend.set(this.#model.unseen[label]?.title.toLowerCase() ?? label, this.#colour(lane, label));
      }
    }
    $("legend").replaceChildren(...[...legend].map(([text, colour]) => item(colour, text)));
  }

  #draw() {
    const canvas = $("timeline");
    canvas.style.height = `${AXIS + ROW * this.#lanes.length}px`;
    const context = clearedContext(canvas);
    context.font = font(11, 500);
    this.#drawAxis(context, canvas.clientWidth);
    const [start, end] = this.#view();
    const scale = canvas.clientWidth / (end - start);
    const bars = (lane) =>
      lane.intervals.map(([from, to, label]) => {
        const left = Math.max(0, (from - start) * scale);
        return [left, Math.max(0.25, (Math.min(to, end) - start) * scale - left), label, to > start];
      }).filter((bar) => bar[3]);
    const stripes = context.createPattern(STRIPES, "repeat");
    const unseen = this.#lanes.length ? bars(this.#lanes.at(-1)) : [];
    this.#lanes.forEach((lane, row) => {
      const top = AXIS + row * ROW + (ROW - BAR) / 2;
      context.fillStyle = "#1e252f";
      context.fillRect(0, top, Math.min(canvas.clientWidth, (this.#source.length_s - start) * scale), BAR);
      context.fillStyle = stripes; // so that unseen time does not look like absence
      for (const [left, width] of unseen) context.fillRect(left, top, width, BAR);
      const colours = new Map();
      for (const [left, width, label] of bars(lane)) {
        if (!colours.has(label)) colours.set(label, this.#colour(lane, label));
        context.fillStyle = colours.get(label);
        context.fillRect(left, top, width, BAR);
        const text = lane.kind === "unseen" ? this.#model.unseen[label].title.toLowerCase() : label;
        context.fillStyle = lane.kind === "unseen" || colours.get(label) === this.#model.colours.state[label] ? "#fff" : "#0b0e13";
        if (width > 24 && context.measureText(text).width + 10 < width) context.fillText(text, left + 5, top + BAR / 2 + 0.5);
      }
    });
    this.#placePlayhead();
  }

  #drawAxis(context, width) {
    const [start, end] = this.#view();
    const tick = TICKS_S.find((seconds) => (seconds / (end - start)) * width >= 70) ?? Math.ceil((end - start) / 8);
    context.fillStyle = "#8f9bab";
    for (let seconds = Math.ceil(start / tick) * tick; seconds < end; seconds += tick) {
      const x = Math.round(this.#x(seconds));
      context.fillRect(x, 8, 1, AXIS - 8);
      if (x + 10 + context.measureText(clock(seconds)).width < width) context.fillText(clock(seconds), x + 5, 13);
    }
  }

  #placePlayhead() {
    $("playhead").style.translate = `${this.#x(this.#time)}px`;
  }
}

const STRIPES = new OffscreenCanvas(7, 7);
const pen = STRIPES.getContext("2d");
pen.strokeStyle = "#46505e";
pen.stroke(new Path2D("M0 7L7 0M-1 1L1 -1M6 8L8 6"));
