// Draws a picture and its own boxes in one go, so that they cannot fall out of step.

import { clamp, clearedContext, font } from "./dom.js";

const LINE = 19;

export class Stage {
  #canvas;
  #bitmap = null;
  #frame = null;
  #tagsOf;

  // `tagsOf(frame)` gives what to draw: { box, tip, colour, line }, in the frame's pixels.
  constructor(canvas, tagsOf) {
    this.#canvas = canvas;
    this.#tagsOf = tagsOf;
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  // Takes over the bitmap.
  show(frame, bitmap) {
    this.#bitmap?.close();
    this.#frame = frame;
    this.#bitmap = bitmap;
    this.draw();
  }

  draw() {
    const context = clearedContext(this.#canvas);
    if (!this.#frame) return;
    const { width, height } = this.#frame;
    const { clientWidth, clientHeight } = this.#canvas;
    const scale = Math.min(clientWidth / width, clientHeight / height);
    const origin = [(clientWidth - width * scale) / 2, (clientHeight - height * scale) / 2];
    context.drawImage(this.#bitmap, ...origin, width * scale, height * scale);

    const tags = this.#tagsOf(this.#frame).map((tag) => ({
      ...tag,
      box: tag.box.map((corner, index) => origin[index % 2] + corner * scale),
      tip: tag.tip?.map((place, index) => origin[index] + place * scale),
    }));
    context.lineWidth = 2;
    for (const { box: [left, top, right, bottom], tip, colour } of tags) {
      context.strokeStyle = colour;
      context.beginPath();
      context.roundRect(left, top, right - left, bottom - top, 4);
      context.stroke();
      context.fillStyle = colour;
      if (tip) context.fillRect(tip[0] - 2, tip[1] - 2, 4, 4);
    }
    const taken = [];
    for (const tag of tags) this.#label(context, tag, taken);
  }

  // Above the box or else below it, and further down if an earlier label is in the way.
  #label(context, { box, colour, line }, taken) {
    context.font = font(13, 600);
    const width = context.measureText(line).width + 14;
    const height = LINE + 2;
    const left = clamp(box[0] - 1, 0, this.#canvas.clientWidth - width);
    let top = box[1] >= height + 3 ? box[1] - height - 3 : box[3] + 3;
    for (const other of taken.sort((a, b) => a[1] - b[1])) {
      if (left < other[2] && other[0] < left + width && top < other[3] && other[1] < top + height) top = other[3] + 2;
    }
    top = Math.min(top, this.#canvas.clientHeight - height);
    taken.push([left, top, left + width, top + height]);
    context.fillStyle = colour;
    context.beginPath();
    context.roundRect(left, top, width, height, 4);
    context.fill();
    context.fillStyle = "#0b0e13";
    context.fillText(line, left + 7, top + 1.5 + LINE / 2);
  }
}
