// Plays the frames that the server sends. It holds a short unbroken run of them around the one on show, and asks
// for one more as each is used, so the server works no further ahead than that.

const AHEAD = 6;
const BEHIND = 50;
const LEAD_FRAMES = 8; // fetched along with a step back, since decoding has to start at a key frame
const LONGEST_WAIT_S = 2; // a longer hole in the recording is skipped
const FASTEST_PICTURES = 30; // a second, above normal speed

export class Player {
  #link;
  #events;
  #source = null;
  #epoch = 0; // frames of an earlier seek are ignored
  #frames = [];
  #index = -1;
  #owed = 0;
  #ended = false;
  #perSecond = null; // null when the run has every frame
  #seeking = false;
  #nextSeek = null;
  #before = null; // the time that a step back started from
  #holeFrom = null; // the last picture before a hole that a seek landed in, until the next is known
  #stepping = false;
  #clock = 0;
  #lastTick = 0;
  #shown = 0; // pictures are decoded side by side, and must not be drawn out of turn
  #drawn = 0;
  #animation = 0;
  playing = false;
  speed = 1;

  // events: show(frame, bitmap), waiting(bool), playing(bool), skipped(from, to), pace(seconds passed, seconds played)
  constructor(link, events) {
    this.#link = link;
    this.#events = events;
    link.on("frame", (frame) => (this.#source?.live ? this.#receiveLive(frame) : this.#receive(frame)));
    link.on("ended", ({ epoch }) => epoch === this.#epoch && this.#end());
  }

  get time() {
    return this.#nextSeek ?? this.#clock;
  }

  open(source, time) {
    this.#source = source;
    this.#setPlaying(false);
    [this.#seeking, this.#nextSeek, this.#frames, this.#index] = [false, null, [], -1];
    this.#epoch++;
    this.#drawn = ++this.#shown;
    if (source && !source.live) this.seek(time);
  }

  // While the user drags, one seek is under way and only the newest waits.
  seek(time) {
    if (this.#seeking) this.#nextSeek = time;
    else this.#request(time, null);
  }

  toggle() {
    const atEnd = this.#ended && this.#index >= this.#frames.length - 1;
    this.#setPlaying(!this.playing);
    if (this.playing && atEnd) this.seek(0);
    else this.#matchSpeed();
  }

  setSpeed(speed) {
    this.speed = speed;
    this.#matchSpeed();
  }

  step(direction) {
    if (this.playing) return this.toggle();
    if (this.#seeking) return;
    if (this.#frames[this.#index + direction]) this.#show(this.#index + direction);
    else if (direction > 0) this.#stepping = !this.#ended;
    else if (this.#clock > 0) this.#request(this.#clock - LEAD_FRAMES / this.#source.rate, this.#clock);
  }

  #wantedPerSecond() {
    return this.playing && this.speed > 1 ? Math.min(this.#source.rate, FASTEST_PICTURES) / this.speed : null;
  }

  #longestWait() {
    return Math.max(LONGEST_WAIT_S, 2 / (this.#perSecond ?? this.#source.rate));
  }

  #matchSpeed() {
    if (this.#wantedPerSecond() !== this.#perSecond) this.seek(this.#frames[this.#index]?.time_s ?? this.time);
  }

  #request(time, before) {
    [this.#frames, this.#index, this.#owed, this.#ended, this.#stepping] = [[], -1, 0, false, false];
    [this.#seeking, this.#nextSeek, this.#before, this.#clock] = [true, null, before, before ?? time];
    [this.#perSecond, this.#holeFrom] = [this.#wantedPerSecond(), null];
    this.#link.send("seek", { epoch: ++this.#epoch, time_s: time, per_second: this.#perSecond });
    this.#events.waiting(true);
    this.#topUp();
  }

  #topUp() {
    const ahead = this.#seeking ? 0 : this.#frames.length - 1 - this.#index;
    const count = (this.#seeking && this.#before === null ? 1 : AHEAD) - ahead - this.#owed;
    if (count <= 0 || this.#ended) return;
    this.#owed += count;
    this.#link.send("more", { count });
  }

  #receive(frame) {
    if (frame.epoch !== this.#epoch) return;
    this.#owed--;
    this.#frames.push(frame);
    this.#tellOfHole(frame.time_s);
    if (this.#seeking && (this.#before === null || frame.time_s >= this.#before)) this.#arrive();
    else if (this.#stepping) this.#show(this.#index + 1);
    else this.#topUp();
    if (this.playing) decoded(frame);
  }

  #end() {
    this.#ended = true;
    this.#tellOfHole(this.#source?.length_s);
    if (this.#seeking) this.#arrive();
  }

  #tellOfHole(end) {
    if (this.#holeFrom !== null && end - this.#holeFrom > this.#longestWait()) this.#events.skipped(this.#holeFrom, end);
    this.#holeFrom = null;
  }

  #arrive() {
    this.#seeking = false;
    this.#events.waiting(false);
    const index = this.#before === null ? 0 : this.#frames.findLastIndex((frame) => frame.time_s < this.#before);
    const [asked, found] = [this.#clock, this.#frames[Math.max(0, index)]?.time_s];
    const next = this.#frames[Math.max(0, index) + 1]?.time_s ?? (this.#ended ? this.#source.length_s : null);
    if (found - asked > this.#longestWait()) this.#events.skipped(0, found);
    else if (asked - found > 2 / (this.#perSecond ?? this.#source.rate)) this.#holeFrom = found;
    if (next !== null) this.#tellOfHole(next);
    if (this.#frames.length) this.#show(Math.max(0, index));
    if (this.#nextSeek !== null) this.#request(this.#nextSeek, null);
  }

  #show(index, clock = this.#frames[index].time_s) {
    const frame = this.#frames[index];
    for (const passed of this.#frames.slice(this.#index + 1, index)) take(passed)?.then((bitmap) => bitmap.close());
    this.#frames.splice(0, index - BEHIND);
    [this.#index, this.#clock, this.#stepping] = [Math.min(index, BEHIND), clock, false];
    if (this.#nextSeek === null) this.#topUp();
    this.#draw(frame);
  }

  async #draw(frame) {
    const turn = ++this.#shown;
    decoded(frame);
    const bitmap = await take(frame);
    if (turn < this.#drawn) return bitmap.close();
    this.#drawn = turn;
    this.#events.show(frame, bitmap);
  }

  async #receiveLive(frame) {
    this.#clock = frame.time_s;
    await this.#draw(frame);
    this.#link.send("more", { count: 1 });
  }

  #setPlaying(playing) {
    this.playing = playing;
    this.#events.playing(playing);
    cancelAnimationFrame(this.#animation);
    this.#lastTick = performance.now();
    if (playing) this.#animation = requestAnimationFrame(() => this.#tick());
  }

  // The clock waits for frames that are late, so playback slows down rather than jumps.
  #tick() {
    const now = performance.now();
    const elapsed = Math.min(0.25, (now - this.#lastTick) / 1000); // a hidden tab gets no ticks
    this.#lastTick = now;
    this.#animation = requestAnimationFrame(() => this.#tick());
    if (this.#seeking) return;
    const [current, next] = this.#frames.slice(Math.max(0, this.#index));
    if (!next && this.#ended) {
      this.#setPlaying(false);
      if (this.#perSecond) this.seek(this.#source.length_s); // the very last frame was left out
      return;
    }
    const wanted = this.#clock + elapsed * this.speed;
    const clock = Math.max(this.#clock, Math.min(wanted, this.#frames.at(-1).time_s));
    this.#events.pace(elapsed, (clock - this.#clock) / this.speed);
    if (next && next.time_s - current.time_s > this.#longestWait()) {
      this.#events.skipped(current.time_s, next.time_s);
      return this.#show(this.#index + 1);
    }
    const due = this.#frames.findLastIndex((frame) => frame.time_s <= clock);
    this.#clock = clock;
    if (due > this.#index) this.#show(due, clock);
  }
}

function decoded(frame) {
  frame.bitmap ??= createImageBitmap(new Blob([frame.jpeg], { type: "image/jpeg" }));
}

// Only the JPEG is kept of a frame that has been shown.
function take(frame) {
  const { bitmap } = frame;
  frame.bitmap = null;
  return bitmap;
}
