// The picture with the drawing on it. The drawing has a canvas of its own, which stays when the picture goes.
import { el, setText } from "../../lib/dom.js";
import { localTime } from "../../lib/format.js";
import { livePicture } from "../../lib/picture.js";
import { handles } from "./handles.js";
import { followKeys } from "./keys.js";
import { paint } from "./paint.js";
import { followPointer } from "./pointer.js";

/** @typedef {import("../../lib/picture.js").Frame} Frame */
/** @typedef {{element: HTMLElement, freeze: HTMLButtonElement, focusShape: () => void}} Stage */

/** @type {(camera: string, drawing: import("./drawing.js").Drawing, signal: AbortSignal) => Stage} */
export function stage(camera, drawing, signal) {
  /** @type {Frame | null} whose objects are marked */
  let scene = null;
  let newestTime = "";
  const still = el("canvas", { class: "draw-still", hidden: true });
  const stillLabel = el("span", { class: "draw-still-label", hidden: true });
  const sheet = el("canvas", { class: "draw-sheet" });
  const ctx = /** @type {CanvasRenderingContext2D} */ (sheet.getContext("2d"));
  const freeze = el("button", { type: "button", "aria-pressed": "false", disabled: true, onclick: toggleStill }, "Freeze");
  const element = el("div", { class: "draw-surface", tabindex: -1, role: "application", "aria-label": "Drawing", "aria-describedby": "draw-hint" });
  const grips = handles(drawing, element);
  const picture = livePicture(camera, "full", signal, {
    onFrame(frame) {
      [newestTime, freeze.disabled] = [frame.time, false];
      if (still.hidden) element.style.setProperty("--ratio", String(frame.width / frame.height));
    },
    paint(_ctx, _w, _h, frame) {
      if (!still.hidden) return;
      scene = frame;
      repaint();
    },
  });
  const area = element.appendChild(el("div", { class: "draw-area" }, picture.element, still, sheet, stillLabel, grips.element));

  function toggleStill() {
    const freezing = still.hidden;
    if (freezing) {
      Object.assign(still, { width: picture.canvas.width, height: picture.canvas.height });
      still.getContext("2d")?.drawImage(picture.canvas, 0, 0);
      setText(stillLabel, `Frozen · ${localTime(newestTime)}`);
    } else scene = null;
    // A hidden picture stops watching.
    [still.hidden, stillLabel.hidden, picture.element.hidden] = [!freezing, !freezing, freezing];
    freeze.ariaPressed = String(freezing);
    repaint();
  }

  function repaint() {
    const { width: w, height: h } = area.getBoundingClientRect();
    if (w === 0) return;
    const [width, height] = [w, h].map((side) => Math.round(side * devicePixelRatio));
    if (sheet.width !== width || sheet.height !== height) Object.assign(sheet, { width, height });
    ctx.setTransform(width / w, 0, 0, height / h, 0, 0);
    ctx.clearRect(0, 0, w, h);
    paint({ ctx, w, h }, drawing, scene);
  }

  function update() {
    element.classList.toggle("sketching", drawing.draft !== null);
    grips.update(area.clientWidth, area.clientHeight);
    repaint();
  }

  const measure = new ResizeObserver(update);
  measure.observe(area);
  signal.addEventListener("abort", () => measure.disconnect());
  drawing.follow(signal, update);
  followKeys(element, drawing, followPointer(element, area, drawing), signal);
  return { element, freeze, focusShape: grips.focus };
}
