// Ties the parts of the page together.

import { $, clamp, clock, element, setText } from "./dom.js";
import { Link } from "./link.js";
import { Player } from "./player.js";
import { Questions } from "./questions.js";
import { Stage } from "./stage.js";
import { Timeline } from "./timeline.js";

const BAD = "#e0524d";
const REMEMBER_EVERY_MS = 400; // while playing; Safari refuses more
const link = new Link();
let model, questions, timeline;
let source = null;
let frame = null;
let trouble = null; // what has gone wrong: { title, text, colour }. The picture is not current while there is any.
let opening = 0;
let connected = true;
let pickedPlace = null; // the size of the file that was on show before a reload, and its time
let rememberedAt = 0;
let remarkTimer = 0;
let signalTimer = 0;
const pace = { passed: 0, played: 0 };

const stage = new Stage($("picture"), (shown) => (trouble ? [] : questions.tags(told(shown))));
const player = new Player(link, {
  show(shown, bitmap) {
    if (!frame) questions.offer(shown.answers);
    frame = shown;
    if (source.live) $("waiting").hidden = true;
    if (source.live) watchSignal();
    stage.show(shown, bitmap);
    $("picture").dataset.time = shown.time_s;
    refresh();
    if (!source.live && (!player.playing || performance.now() - rememberedAt > REMEMBER_EVERY_MS)) remember();
  },
  waiting: (waiting) => ($("waiting").hidden = !waiting),
  playing(playing) {
    document.body.classList.toggle("playing", playing);
    $("play").ariaLabel = playing ? "Pause" : "Play";
    if (playing || !frame) return;
    remember();
    stage.draw();
    refresh();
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
  questions = new Questions(link, model, questionsChanged, seek);
  const place = rememberedPlace();
  const asked = place.has("q") ? place.get("q").split(",").filter(Boolean).map(Number) : model.asked;
  asked.forEach((number) => questions.add(number));
  $("sources").append(...model.sources.map((name, number) => element("option", { value: number }, name)));
  const [number, time] = [Number(place.get("s")), Number(place.get("t")) || 0];
  if (place.get("s") === "picked") {
    pickedPlace = { size: Number(place.get("size")), time };
    $("again").hidden = false;
    $("sources").selectedIndex = -1;
  } else if (model.sources[number]) open({ source: number }, time);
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
  questions.answerOverTime(message.answers);
  const { scanned, error } = message;
  setText($("progress"), source.live ? "" : scanned < 1 ? `Scanned ${(scanned * 100).toFixed(1)}%` : "Fully scanned");
  $("progress").dataset.share = scanned;
  if (error) remark(`The timeline stopped: ${error}`, Infinity);
  refresh();
});

link.on("closed", ({ reason }) => {
  stop();
  [source, connected, $("sources").disabled, $("open").disabled] = [null, false, true, true];
  const text = reason || "Reload the page. If the server has stopped, run vqla serve again and open its new address.";
  report({ title: "Not connected to the server", text, colour: BAD });
});

function stop() {
  clearTimeout(signalTimer);
  player.open(null);
}

function open(what, offset) {
  if (!connected) return;
  stop();
  [source, frame, pickedPlace, $("again").hidden] = [null, null, null, true];
  timeline.open(null);
  questions.answerOverTime({});
  stage.show(null, null);
  remark("");
  report(null);
  $("facts").textContent = "";
  $("sources").value = what.source ?? "picked";
  remember({ s: $("sources").value, t: offset, size: what.size ?? "" });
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
  if (!file || !model || !connected) return;
  link.file = file;
  $("sources").querySelector("[value=picked]")?.remove();
  $("sources").append(element("option", { value: "picked" }, file.name));
  open({ name: file.name, size: file.size }, pickedPlace?.size === file.size ? pickedPlace.time : 0);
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
  remember({ q: questions.asked });
  if (!source) return;
  // The frame on show was answered before a new question was typed.
  const lacks = (number) => frame.answers.length && !(number in frame.answers) && !model.questions[number].over_time;
  if (frame && !source.live && questions.asked.some(lacks)) player.seek(frame.time_s);
  for (const format of ["csv", "jsonl"]) $(format).href = `download/${source.id}.${format}?q=${questions.asked}`;
}

function report(newTrouble) {
  trouble = newTrouble;
  document.body.classList.toggle("stale", Boolean(trouble));
  if (trouble) $("waiting").hidden = true;
  stage.draw();
  refresh();
}

function refresh() {
  const notice = trouble ?? model?.unseen[frame && told(frame).status];
  $("notice").hidden = !notice;
  if (notice) {
    $("notice").style.setProperty("--colour", notice.colour);
    setText($("notice").firstChild, notice.title);
    setText($("notice").lastChild, notice.text);
  }
  questions?.answer(trouble || !frame ? null : told(frame), trouble ? "no picture" : notice?.title);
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
function remember(changes = frame ? { t: (frame.time_s + 0.0005).toFixed(3) } : {}) {
  const place = rememberedPlace();
  for (const [key, value] of Object.entries(changes)) place.set(key, value);
  history.replaceState(null, "", `#${place}`.replaceAll("%2C", ","));
  rememberedAt = performance.now();
}

function rememberedPlace() {
  return new URLSearchParams(location.hash.slice(1));
}

// While it plays, answers are smoothed. A still frame has its own, as in the download, and the phase is its lane's.
function told(shown) {
  const { status, answers, tools } = (player.playing && shown.steady) || shown;
  const stage = (number) => {
    const question = model.questions[number];
    const found = question && !source?.live && timeline.stageAt(question.kind, shown.time_s);
    return found && question.stage ? { ...found, answer: found.answer === question.stage ? "yes" : "no" } : found;
  };
  return { ...shown, status, tools, answers: answers.map((answer, number) => stage(number) || answer) };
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
// What the pointer has pressed gives up the focus, so that Space still plays.
document.onclick = ({ target, detail }) => detail && target.closest("button")?.blur();
window.onpageshow = ({ persisted }) => persisted && location.reload(); // after Back, the socket is gone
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
  if (event.key === " " && event.target.matches("button, select")) return;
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
