// The question box with its suggestions, and a card for each question that was asked.

import { $, clock, element, setText } from "./dom.js";

const SAME_BOX_SHARE = 0.05; // of the frame's width
const UNNAMED = "rgb(225, 225, 225)";
const STARTERS = 4;
const MOST_LINKS = 200;

export class Questions {
  #link;
  #model;
  #changed;
  #seek;
  #cards = new Map(); // by the number of the model's question
  #suggested = [];
  #selected = -1;

  constructor(link, model, changed, seek) {
    [this.#link, this.#model, this.#changed, this.#seek] = [link, model, changed, seek];
    link.on("asked", ({ question, questions }) => {
      model.questions = questions;
      this.#accept(question);
    });
    link.on("refused", ({ message }) => {
      Object.assign($("refusal"), { textContent: message, hidden: false }).scrollIntoView({ block: "nearest" });
    });
    $("ask").onsubmit = (event) => this.#submit(event);
    $("question").oninput = $("question").onclick = () => this.#suggest();
    $("question").onblur = () => this.#list([]);
    $("question").onkeydown = (event) => this.#choose(event);
    this.offer([]);
  }

  // Questions to start with: of as many kinds as can be, and about tools that these answers have in view.
  offer(answers) {
    const { questions } = this.#model;
    const inView = (number) => Number(Boolean(answers[number]) && answers[number].answer !== questions[number].absent);
    const numbers = [...questions.keys()].filter((number) => !questions[number].typed).sort((a, b) => inView(b) - inView(a));
    const firsts = numbers.filter((a) => a === numbers.find((b) => questions[b].kind === questions[a].kind));
    const button = (number) => element("button", { onclick: () => this.#accept(number) }, questions[number].text);
    const offered = [...new Set([...firsts, ...numbers])].slice(0, STARTERS).map(button);
    $("starters").replaceChildren($("starters").firstElementChild, ...offered);
  }

  get asked() {
    return [...this.#cards.keys()];
  }

  add(number) {
    const question = this.#model.questions[number];
    if (!question || this.#cards.has(number)) return;
    const remove = () => {
      this.#cards.get(number).remove();
      this.#cards.delete(number);
      this.#changed();
    };
    const card = element(
      "li",
      { colour: question.colour },
      element("span", { className: "asked" }, question.text),
      element("button", { onclick: remove, title: "Remove", ariaLabel: `Remove: ${question.text}` }, "✕"),
      element("span", { className: "answer" }),
      element("span", { className: "confidence" }),
    );
    this.#cards.set(number, card);
    $("answers").append(card);
    this.#changed();
  }

  // `why` says what keeps the model from looking, when there is no frame with answers.
  answer(frame, why) {
    for (const [number, card] of this.#cards) {
      if (this.#model.questions[number].over_time) continue;
      const given = frame?.answers[number];
      card.className = !given ? "unseen" : given.answer === this.#model.questions[number].absent ? "absent" : "";
      setText(card.children[2], given?.answer ?? (why ? `Cannot tell: ${why.toLowerCase()}` : "…"));
      setText(card.children[3], given ? percent(given) : "");
    }
  }

  // Answers about the whole recording, by number. Each interval is a link to its start.
  answerOverTime(answers) {
    for (const [number, card] of this.#cards) {
      const given = answers[number];
      const shown = JSON.stringify(given ?? null);
      if (!this.#model.questions[number].over_time || card.dataset.shown === shown) continue;
      card.dataset.shown = shown;
      const link = ([start, end]) => element("a", { href: "#", onclick: (event) => (event.preventDefault(), this.#seek(start)) }, `${clock(start)} to ${clock(end)}`);
      setText(card.children[2], given?.answer ?? "…");
      setText(card.children[3], given?.confidence ? percent(given) : "");
      card.children[4]?.remove();
      card.append(element("span", { className: "intervals" }, ...(given?.intervals_s ?? []).slice(0, MOST_LINKS).map(link)));
    }
  }

  // A box and one short line for each instrument: all of them, until a question picks some out.
  tags({ answers, tools, width }) {
    const { questions, confident } = this.#model;
    const asked = this.asked.map((number) => questions[number]);
    const wanted = ({ name }) => !asked.length || asked.some((it) => it.subject === name || it.kind === "tools" || (it.typed && !it.subject));
    const colourOf = (name) => questions.find((it) => it.subject === name)?.colour ?? UNNAMED;
    const tags = (tools ?? [])
      .filter(wanted)
      .map(({ name, box_xyxy, tip_xy }) => ({ name, box: box_xyxy, tip: tip_xy, colour: colourOf(name), line: name }));
    const trusted = (number) => questions[number]?.reliable && answers[number]?.confidence >= confident;
    const usual = this.#model.tools.flatMap(({ box, action }) => (trusted(action) ? [box, action] : [box]));
    for (const number of (asked.length ? this.asked : usual).filter((number) => answers[number]?.box_xyxy && !questions[number].typed)) {
      const [{ subject, kind, colour }, { answer, box_xyxy: box }] = [questions[number], answers[number]];
      const name = subject ?? kind;
      const near = (tag) => tag.box.every((corner, index) => Math.abs(corner - box[index]) < SAME_BOX_SHARE * width);
      let tag = tags.find((tag) => tag.name === name && near(tag));
      if (!tag) tags.push((tag = { name, box, colour, line: name }));
      if (!["location", "presence"].includes(kind)) tag.line += ` ${kind === "target" ? "on" : "·"} ${answer}`;
    }
    return tags;
  }

  // Typed text goes to the server's matcher. A suggestion is asked only when it is picked.
  #submit(event) {
    event.preventDefault();
    if (this.#selected >= 0) return this.#accept(this.#suggested[this.#selected]);
    this.#list([]);
    this.#link.send("ask", { text: $("question").value.slice(0, 1000) });
  }

  #accept(number) {
    $("question").value = "";
    $("refusal").hidden = true;
    this.#list([]);
    this.add(number);
    this.#cards.get(number).scrollIntoView({ block: "nearest" });
  }

  #suggest() {
    $("refusal").hidden = true;
    const typed = words($("question").value);
    const scores = this.#model.questions.map(({ text, synonyms }) => {
      const found = (known) => typed.filter((word) => words(known).some((other) => other.startsWith(word))).length;
      return 2 * found([text, ...synonyms].join(" ")) + found(text); // a tool's own name comes before another's synonym
    });
    const best = Math.max(...scores, typed.length ? 1 : 0);
    this.#list([...scores.keys()].filter((number) => scores[number] === best && !this.#cards.has(number)));
  }

  #list(numbers) {
    [this.#suggested, this.#selected] = [numbers, -1];
    const option = (number) => {
      const pick = (event) => (event.preventDefault(), this.#accept(number));
      const { text } = this.#model.questions[number];
      return element("li", { role: "option", id: `option-${number}`, onmousedown: pick }, text);
    };
    $("suggestions").replaceChildren(...numbers.map(option));
    $("suggestions").hidden = !numbers.length;
    $("question").ariaExpanded = numbers.length > 0;
    $("question").removeAttribute("aria-activedescendant");
  }

  #choose(event) {
    if (event.key === "Escape") return $("question").blur();
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move) return;
    event.preventDefault();
    if (!this.#suggested.length) this.#suggest();
    const options = [...$("suggestions").children];
    if (!options.length) return;
    this.#selected = move > 0 ? (this.#selected + 1) % options.length : (Math.max(0, this.#selected) || options.length) - 1;
    options.forEach((option, index) => (option.ariaSelected = index === this.#selected));
    options[this.#selected].scrollIntoView({ block: "nearest" });
    $("question").setAttribute("aria-activedescendant", options[this.#selected].id);
  }
}

const words = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
const percent = ({ confidence }) => `${Math.round(confidence * 100)}%`;
