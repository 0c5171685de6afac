// The one socket to the server. Messages are JSON; a frame is a length, JSON, then a JPEG.

export class Link {
  #socket = new WebSocket(new URL("socket", location.href.replace(/^http/, "ws").split("#")[0]));
  #handlers = new Map();
  file = null; // a recording that the user picked, which the server reads from here

  constructor() {
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) => this.#receive(typeof data === "string" ? JSON.parse(data) : unpack(data));
    this.#socket.onclose = ({ reason }) => this.#receive({ type: "closed", reason });
    this.on("read", (request) => this.#read(request));
  }

  on(type, handler) {
    this.#handlers.set(type, handler);
  }

  send(type, fields = {}) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify({ type, ...fields }));
  }

  #receive(message) {
    this.#handlers.get(message.type)(message);
  }

  // A file that has gone gives no bytes, which the server reports.
  async #read({ id, offset, size }) {
    const bytes = await this.file?.slice(offset, offset + size).arrayBuffer().catch(() => null);
    const reply = new Uint8Array(4 + (bytes?.byteLength ?? 0));
    new DataView(reply.buffer).setUint32(0, id);
    if (bytes) reply.set(new Uint8Array(bytes), 4);
    this.#socket.send(reply);
  }
}

function unpack(buffer) {
  const length = new DataView(buffer).getUint32(0);
  const frame = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, length)));
  return { ...frame, jpeg: new Uint8Array(buffer, 4 + length) };
}
