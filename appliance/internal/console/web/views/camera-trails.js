// Where each tracked object has just been.
import { drawTrails } from "../lib/overlay.js";

/** @typedef {import("../lib/live.js").Frame} Frame */

const trailMs = 3000;

/** @returns {{add: (frame: Frame) => void, paint: import("../lib/picture.js").Painter}} */
export function trails() {
  /** @type {{ms: number, frame: number, feet: Map<number | undefined, import("../lib/overlay.js").Point>}[]} */
  let past = [];

  /** @param {Frame} next */
  function add({ time, frame, width, height, detections }) {
    const ms = Date.parse(time);
    // A camera that restarts numbers its frames anew, and may do so with its tracks.
    past = frame < (past.at(-1)?.frame ?? 0) ? [] : past.filter((step) => step.ms < ms && ms - step.ms <= trailMs);
    const tracked = detections.filter(({ track }) => track);
    past.push({ ms, frame, feet: new Map(tracked.map(({ track, box: [x1, , x2, y2] }) => [track, [(x1 + x2) / 2 / width, y2 / height]])) });
  }

  /** @type {import("../lib/picture.js").Painter} */
  function paint(ctx, w, h, frame) {
    if (!frame) return;
    drawTrails(ctx, w, h, frame.detections.map(({ track }) => past.flatMap(({ feet }) => (feet.has(track) ? [feet.get(track)] : []))));
  }
  return { add, paint };
}
