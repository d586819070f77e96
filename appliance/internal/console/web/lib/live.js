// Live pictures, over one WebSocket for the whole page. It is open only while something is watched and the tab is seen.
import { onStatus } from "./status.js";

/**
 * @typedef {object} Frame A picture, and what was found in that very picture.
 * @property {string} camera
 * @property {Size} size
 * @property {number} frame counts from 1 again when the camera restarts
 * @property {string} time on the box's clock
 * @property {number} age_ms how old the picture is as the listener is called, whatever the clocks say
 * @property {number} width of the source, which the boxes refer to
 * @property {number} height
 * @property {number} latency_ms
 * @property {boolean} unchanged
 * @property {{label: string, score: number, box: number[], track?: number}[]} detections
 * @property {ImageBitmap} bitmap borrowed until the camera's next frame, or until the listener is stopped
 */
/** @typedef {"tile" | "full"} Size */
/** @typedef {{size: Size, onFrame: (frame: Frame) => void}} Watcher */
/** @typedef {{watchers: Set<Watcher>, latest?: Frame, arrived: number}} Camera */

const firstRetryMs = 500;
const longestRetryMs = 5000;
// The box sends something every 5 s.
const silenceMs = 12000;
// A new watcher is given the picture that the page already has, if it came this recently.
const reuseMs = 2000;
// How far two clocks may drift apart, as a share of the time passed.
const drift = 0.001;
// One failure may be a restart that the status has not told of yet.
const failuresOfARefusal = 2;

/** @type {Map<string, Camera>} */
const cameras = new Map();
/** @type {Connection | undefined} */
let connection;
let retry = 0;
let retryMs = firstRetryMs;
let syncQueued = false;
/** Connections in a row that never opened. */
let failures = 0;

/**
 * @param {string} name the camera's
 * @param {Size} size a watcher of "tile" is given full pictures while another watches those
 * @param {(frame: Frame) => void} onFrame is not called while the camera or the box sends nothing
 * @returns {() => void} stops the watching
 */
export function watch(name, size, onFrame) {
  const camera = cameras.get(name) ?? { watchers: new Set(), arrived: 0 };
  cameras.set(name, camera);
  const watcher = { size, onFrame };
  camera.watchers.add(watcher);
  queueSync();
  queueMicrotask(() => {
    const held = performance.now() - camera.arrived;
    if (camera.latest && held < reuseMs && camera.watchers.has(watcher)) onFrame({ ...camera.latest, age_ms: camera.latest.age_ms + held });
  });
  return () => {
    camera.watchers.delete(watcher);
    queueSync();
  };
}

/**
 * Tells with each status whether the box answers, and yet lets no socket open. A browser hides the reason from the page.
 * @type {(signal: AbortSignal, listener: (refused: boolean) => void) => void}
 */
export function onRefusal(signal, listener) {
  onStatus(signal, (report) => {
    if (!report) failures = 0;
    listener(cameras.size > 0 && failures >= failuresOfARefusal);
  });
}

// Changes are gathered, so that a view with many tiles sends one list, and a change of view keeps the socket.
function queueSync() {
  if (syncQueued) return;
  syncQueued = true;
  setTimeout(sync);
}

function sync() {
  syncQueued = false;
  for (const [name, camera] of cameras) {
    if (camera.watchers.size > 0) continue;
    camera.latest?.bitmap.close();
    cameras.delete(name);
  }
  if (cameras.size === 0 || document.hidden) {
    connection?.close();
    [connection, failures] = [undefined, 0];
  } else if (connection) {
    connection.sendList();
  } else if (!retry) {
    connection = new Connection();
  }
}

document.addEventListener("visibilitychange", sync);

function reconnectLater() {
  if (!connection?.opened) failures++;
  connection?.close();
  connection = undefined;
  retry = setTimeout(() => {
    retry = 0;
    sync();
  }, retryMs * (0.75 + Math.random() / 2));
  retryMs = Math.min(2 * retryMs, longestRetryMs);
}

/** @param {Frame} frame is taken over */
function deliver(frame) {
  const camera = cameras.get(frame.camera);
  if (!camera) return frame.bitmap.close();
  const previous = camera.latest;
  camera.latest = frame;
  camera.arrived = performance.now();
  for (const watcher of [...camera.watchers]) {
    try {
      if (camera.watchers.has(watcher)) watcher.onFrame(frame);
    } catch (error) {
      reportError(error);
    }
  }
  previous?.bitmap.close();
}

class Connection {
  opened = false;
  #socket;
  #closed = false;
  #silence = 0;
  #list = "";
  #dealtWith = 0;
  /** Pictures are decoded side by side, but shown and acknowledged in order. */
  #turn = Promise.resolve();
  /** The least that this page's clock has been ahead of a message's sent_ms, and when that was last worked out. */
  #lead = { ms: Infinity, at: 0 };

  constructor() {
    const url = new URL("v1/console/live", document.baseURI);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => {
      [this.opened, failures] = [true, 0];
      this.sendList();
    };
    this.#socket.onclose = reconnectLater;
    this.#socket.onmessage = ({ data }) => {
      retryMs = firstRetryMs;
      this.#expectMessage();
      if (data instanceof ArrayBuffer) this.#receive(data);
    };
    this.#expectMessage();
  }

  sendList() {
    const sizes = [...cameras].map(([name, { watchers }]) => [name, [...watchers].some((w) => w.size === "full") ? "full" : "tile"]);
    const list = JSON.stringify({ watch: Object.fromEntries(sizes) });
    if (list !== this.#list && this.#send(list)) this.#list = list;
  }

  close() {
    const socket = this.#socket;
    this.#closed = true;
    clearTimeout(this.#silence);
    socket.onclose = socket.onmessage = null;
    // To close one that is still connecting is logged as an error.
    if (socket.readyState === WebSocket.CONNECTING) socket.onopen = () => socket.close();
    else socket.close();
  }

  /** @param {string} text */
  #send(text) {
    const open = this.#socket.readyState === WebSocket.OPEN;
    if (open) this.#socket.send(text);
    return open;
  }

  #expectMessage() {
    clearTimeout(this.#silence);
    this.#silence = setTimeout(reconnectLater, silenceMs);
  }

  /** @param {ArrayBuffer} data */
  #receive(data) {
    const length = new DataView(data).getUint32(0);
    const { sent_ms, ...header } = JSON.parse(new TextDecoder().decode(new Uint8Array(data, 4, length)));
    const now = performance.now();
    this.#lead = { ms: Math.min(now - sent_ms, this.#lead.ms + drift * (now - this.#lead.at)), at: now };
    const taken = sent_ms + this.#lead.ms - header.age_ms;
    const decoding = createImageBitmap(new Blob([new Uint8Array(data, 4 + length)], { type: "image/jpeg" })).catch(() => null);
    this.#turn = this.#turn.then(async () => {
      const bitmap = await decoding;
      if (this.#closed) return bitmap?.close();
      if (bitmap) deliver({ ...header, age_ms: performance.now() - taken, bitmap });
      this.#send(JSON.stringify({ ack: ++this.#dealtWith }));
    });
  }
}
