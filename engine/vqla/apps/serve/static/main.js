// Ties the parts of the page together.

import { $, clamp, clock, element, setText } from "./dom.js";
import { Link } from "./link.js";
import { Player } from "./player.js";
import { Questions } from "./questions.js";
import { Stage } from "./stage.js";
import { Timeline } from "./timeline.js";

const BAD = "#e0524d";
const link = new Link();
let model, questions, timeline;
let source = null;
let frame = null;
let trouble = null; // what has gone wrong: { title, text, colour }. The picture is not current while there is any.
let opening = 0;
let remarkTimer = 0;
let signalTimer = 0;
const pace = { passed: 0, played: 0 };

const stage = new Stage($("picture"), (shown) => (trouble ? [] : questions.tags(shown)));
const player = new Player(link, {
  show(shown, bitmap) {
    if (!frame) questions.offer(shown.answers);
    frame = shown;
    if (source.live) $("waiting").hidden = true;
    if (source.live) watchSignal();
    stage.show(shown, bitmap);
    $("picture").dataset.time = shown.time_s;
    refresh();
    if (!source.live && !player.playing) remember();
  },
  waiting: (waiting) => ($("waiting").hidden = !waiting),
  playing(playing) {
    document.body.classList.toggle("playing", playing);
    $("play").ariaLabel = playing ? "Pause" : "Play";
    if (!playing && frame) remember();
  },
  skipped: (from, to) => remark(`There are no pictures from ${clock(from)} to ${clock(to)}`),
  pace(passed, played) {
    pace.passed += passed;
    pace.played += played;
    if (pace.passed < 2) return;
    const reached = (pace.played / pace.passed) * player.speed;
    if (reached < 0.85 * player.speed) remark(`Playing at ${reached.toFixed(1)}×: this machine cannot keep up`);
    pace.passed = pace.played = 0;
  },
});

link.on("hello", (hello) => {
  model = hello;
  $("model").textContent = `${model.name} model`;
  timeline = new Timeline(link, model, seek);
  questions = new Questions(link, model, questionsChanged);
  const place = new URLSearchParams(location.hash.slice(1));
  const asked = place.has("q") ? place.get("q").split(",").filter(Boolean).map(Number) : model.asked;
  asked.forEach((number) => questions.add(number));
  $("sources").append(...model.sources.map((name, number) => element("option", { value: number }, name)));
  const number = Number(place.get("s"));
  if (model.sources[number]) open({ source: number }, Number(place.get("t")) || 0);
  else if (model.sources.length) open({ source: 0 }, 0);
});

// Messages about a source that has since been left are ignored.
const onCurrent = (type, handler) => link.on(type, (message) => message.opening === opening && handler(message));

onCurrent("failed", ({ message }) => {
  stop();
  report({ title: source ? "The picture has stopped" : "Cannot open this recording", text: message, colour: BAD });
  if (!source) document.body.classList.add("empty");
});

onCurrent("timeline", (message) => {
  timeline.receive(message);
  const { scanned, error } = message;
  setText($("progress"), source.live ? "" : scanned < 1 ? `Scanned ${(scanned * 100).toFixed(1)}%` : "Fully scanned");
  $("progress").dataset.share = scanned;
  if (error) remark(`The timeline stopped: ${error}`, Infinity);
  refresh();
});

link.on("closed", ({ reason }) => {
  stop();
  source = null;
  const text = reason || "Reload the page. If the server has stopped, run vqla serve again and open its new address.";
  report({ title: "Not connected to the server", text, colour: BAD });
});

function stop() {
  clearTimeout(signalTimer);
  player.open(null);
}

function open(what, offset) {
  stop();
  [source, frame] = [null, null];
  timeline.open(null);
  stage.show(null, null);
  remark("");
  report(null);
  $("facts").textContent = "";
  $("sources").value = what.source ?? "picked";
  $("waiting").hidden = false;
  document.body.classList.remove("empty");
  link.send("open", { ...what, opening: ++opening });
  onCurrent("opened", (opened) => {
    source = opened;
    document.body.classList.toggle("live", source.live);
    if (source.live) watchSignal();
    timeline.open(source);
    player.open(source, offset);
    questionsChanged();
  });
}

function openFile(file) {
  if (!file || !model) return;
  link.file = file;
  $("sources").querySelector("[value=picked]")?.remove();
  $("sources").append(element("option", { value: "picked" }, file.name));
  open({ name: file.name, size: file.size }, 0);
}

// Nothing stays on show as current when a live source, or the way from it to here, has stopped.
function watchSignal() {
  const lost = (text) => report({ title: "No live picture", text, colour: BAD });
  if (frame?.trouble) lost(`The source ${frame.trouble}. Waiting for it to come back.`);
  else if (trouble) report(null);
  clearTimeout(signalTimer);
  signalTimer = setTimeout(() => lost("No frame has come for two seconds."), 2000);
}

function seek(time) {
  if (!source || source.live) return;
  time = clamp(time, 0, source.length_s);
  if (trouble) player.open(source, time);
  else player.seek(time);
  report(null);
  timeline.setTime(player.time);
}

function questionsChanged() {
  timeline.setQuestions(questions.asked);
  stage.draw();
  refresh();
  if (!source) return;
  for (const format of ["csv", "jsonl"]) $(format).href = `download/${source.id}.${format}?q=${questions.asked}`;
  if (frame) remember();
}

function report(newTrouble) {
  trouble = newTrouble;
  document.body.classList.toggle("stale", Boolean(trouble));
  if (trouble) $("waiting").hidden = true;
  stage.draw();
  refresh();
}

function refresh() {
  const notice = trouble ?? model?.unseen[frame?.status];
  $("notice").hidden = !notice;
  if (notice) {
    $("notice").style.setProperty("--colour", notice.colour);
    setText($("notice").firstChild, notice.title);
    setText($("notice").lastChild, notice.text);
  }
  questions?.answer(trouble ? null : frame, trouble ? "no picture" : notice?.title);
  if (!source) return;
  setText($("length"), ` / ${clock(source.length_s)}`);
  if (!frame) return;
  setText($("time"), clock(frame.time_s, source.live ? 0 : 2));
  setText($("facts"), `${frame.width}×${frame.height}${source.live ? "" : ` · ${+source.rate.toFixed(2)} fps`}`);
  timeline.setTime(player.time);
}

function remark(text, seconds = 5) {
  clearTimeout(remarkTimer);
  $("remark").title = $("remark").textContent = text;
  if (text && seconds < Infinity) remarkTimer = setTimeout(() => remark(""), seconds * 1000);
}

// A reload comes back to the same place. The address holds numbers only, since browsers keep it in their history.
function remember() {
  if (!source) return;
  const offset = (frame.time_s + 0.0005).toFixed(3);
  history.replaceState(null, "", `#s=${$("sources").value}&t=${offset}&q=${questions.asked}`);
}

const whenPlayable = (action) => () => source && !source.live && !trouble && action();
const actions = {
  play: whenPlayable(() => player.toggle()),
  back: whenPlayable(() => player.step(-1)),
  forward: whenPlayable(() => player.step(1)),
  "zoom-in": () => source && timeline.zoom(2),
  "zoom-out": () => source && timeline.zoom(0.5),
  open: () => $("file").click(),
  choose: () => $("file").click(),
};
for (const [id, action] of Object.entries(actions)) $(id).onclick = action;
$("picture").onclick = actions.play;
$("speed").onchange = () => player.setSpeed(Number($("speed").value));
$("sources").onchange = ({ target: { value } }) => (value === "picked" ? openFile(link.file) : open({ source: +value }, 0));
$("file").onchange = ({ target }) => {
  openFile(target.files[0]);
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  openFile(event.dataTransfer.files[0]);
};

document.onkeydown = (event) => {
  if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === " " && event.target.matches("button:focus-visible:not(.icon), select:focus-visible")) return;
  const jump = (seconds) => () => seek(player.time + seconds);
  const action = {
    " ": actions.play,
    ArrowLeft: event.shiftKey ? jump(-10) : actions.back,
    ArrowRight: event.shiftKey ? jump(10) : actions.forward,
    Home: jump(-Infinity),
    End: jump(Infinity),
    "+": actions["zoom-in"],
    "=": actions["zoom-in"],
    "-": actions["zoom-out"],
    "/": () => $("question").focus(),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
};
