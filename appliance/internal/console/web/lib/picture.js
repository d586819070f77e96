// A camera's live picture, which never looks current when it is not.
import { el, setText } from "./dom.js";
import { duration } from "./format.js";
import { watch } from "./live.js";
import { drawDetections, drawShapes } from "./overlay.js";
import { onStatus } from "./status.js";

/** @typedef {import("./live.js").Frame} Frame */
/** @typedef {(ctx: CanvasRenderingContext2D, w: number, h: number, frame: Frame | null) => void} Painter */

/**
 * @typedef {object} Picture
 * @property {HTMLElement} element has data-state: "waiting" for a first picture, "live" or "old"
 * @property {HTMLCanvasElement} canvas covers exactly the picture, whatever the element's shape
 * @property {(shapes: import("./overlay.js").Shapes) => void} setShapes
 * @property {(size: import("./live.js").Size) => void} setSize changes what is watched, and not the layout
 * @property {() => void} redraw
 */

// With these, the camera's pictures may be current, though nothing in them is counted.
const seeingReasons = ["too_old", "covered", "dark", "blurred", "moved"];
// Previews may pause for this long, or for three of a slow camera's frames, before the picture counts as old.
const leastPatienceS = 4;

/**
 * Watches the camera only while the element is on screen.
 * @param {string} camera
 * @param {"tile" | "full"} size
 * @param {AbortSignal} signal ends it
 * @param {{onFrame?: (frame: Frame) => void, paint?: Painter}} [hooks] paint draws over the shapes and under the boxes,
 *   in CSS pixels. Its frame is null unless the boxes are current and can be believed.
 * @returns {Picture}
 */
export function livePicture(camera, size, signal, { onFrame, paint } = {}) {
  const canvas = el("canvas", { role: "img", "aria-label": `Picture of ${camera}` });
  const label = el("span", { class: "picture-label" });
  const element = el("div", { class: `picture ${size}`, "data-state": "waiting" }, canvas, label);
  const ctx = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  // The bitmap is only lent, and the picture must outlast it.
  const kept = el("canvas");
  /** @type {Frame | null} */
  let frame = null;
  /** @type {any | null | undefined} the camera in the newest status; null without contact, undefined before the first */
  let status;
  /** @type {(() => void) | null} */
  let stop = null;
  let [shapes, takenMs, believed, room] = [{}, 0, false, { width: 0, height: 0 }];

  function redraw() {
    if (!frame || room.width === 0) return;
    const w = Math.min(room.width, (room.height * frame.width) / frame.height);
    const h = (w * frame.height) / frame.width;
    Object.assign(canvas.style, { width: `${w}px`, height: `${h}px` });
    const [width, height] = [w, h].map((side) => Math.max(1, Math.round(side * devicePixelRatio)));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    ctx.setTransform(width / w, 0, 0, height / h, 0, 0);
    ctx.drawImage(kept, 0, 0, w, h);
    const [captions, scene] = [size === "full", believed ? frame : null];
    const between = () => {
      paint?.(ctx, w, h, scene);
      if (scene) drawDetections(ctx, w, h, scene, { captions });
    };
    drawShapes(ctx, w, h, shapes, { captions, between });
    canvas.dataset.boxes = String(scene?.detections.length ?? 0);
  }

  /** Returns whether the boxes have come or gone. */
  function judge() {
    const good = status === undefined || status?.quality === "good";
    const seeing = good || seeingReasons.includes(status?.reason);
    const ageS = (Date.now() - takenMs) / 1000;
    const patienceS = Math.max(leastPatienceS, status?.analysed_fps ? 3 / status.analysed_fps : 0);
    // A slow model's latency is allowed for, as long as the box accepts it.
    const allowanceS = frame && status?.quality !== "stale" ? frame.latency_ms / 1000 : 0;
    const current = seeing && frame !== null && ageS < patienceS + allowanceS;
    element.dataset.state = !frame ? "waiting" : current ? "live" : "old";
    if (!frame) setText(label, seeing || status?.reason === "starting" ? "Waiting for a picture…" : "No picture");
    else setText(label, current ? "" : ageS < leastPatienceS ? "Not live" : `Not live · ${duration(ageS)} old`);
    return believed !== (believed = current && good);
  }

  /** @param {Frame} next */
  function take(next) {
    const { width, height } = next.bitmap;
    if (kept.width !== width || kept.height !== height) Object.assign(kept, { width, height });
    kept.getContext("2d")?.drawImage(next.bitmap, 0, 0);
    [frame, takenMs] = [next, Date.now() - next.age_ms];
    element.style.setProperty("--shape", `${next.width} / ${next.height}`);
    onFrame?.(next);
    judge();
    redraw();
  }

  /** @param {boolean} wanted */
  function follow(wanted) {
    if (wanted === (stop !== null)) return;
    stop?.();
    stop = wanted ? watch(camera, size, take) : null;
  }

  const rejudge = () => judge() && redraw();
  const sight = new IntersectionObserver((entries) => follow(entries[entries.length - 1].isIntersecting), { rootMargin: "80px" });
  const measure = new ResizeObserver(([entry]) => {
    room = entry.contentRect;
    redraw();
  });
  if (!signal.aborted) {
    sight.observe(element);
    measure.observe(element);
  }
  document.addEventListener("visibilitychange", rejudge, { signal });
  signal.addEventListener("abort", () => {
    sight.disconnect();
    measure.disconnect();
    follow(false);
  });
  judge();
  onStatus(signal, (report) => {
    status = report?.cameras.find((/** @type {any} */ each) => each.name === camera) ?? null;
    rejudge();
  });

  /** @type {Picture["setShapes"]} */
  function setShapes(next) {
    shapes = next;
    redraw();
  }

  /** @type {Picture["setSize"]} */
  function setSize(next) {
    if (next === size) return;
    const watching = stop !== null;
    size = next;
    follow(false);
    follow(watching);
  }
  return { element, canvas, setShapes, setSize, redraw };
}
