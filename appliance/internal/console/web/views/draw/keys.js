// Drawing by keyboard.
import { shifted } from "./geometry.js";

/** @typedef {import("./drawing.js").Drawing} Drawing */
/** @typedef {import("./geometry.js").Point} Point */

/** @type {Record<string, Point>} */
const arrows = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const step = 0.01;
const fineStep = 0.001;

/** @type {(drawing: Drawing, event: KeyboardEvent) => void} */
function nudge(drawing, event) {
  const points = drawing.selected?.points ?? [];
  const by = /** @type {Point} */ (arrows[event.key].map((sign) => sign * (event.shiftKey ? fineStep : step)));
  const index = drawing.point;
  const moved = index < 0 ? shifted(points, by) : points.with(index, shifted([points[index]], by)[0]);
  drawing.update({ points: moved }, `nudge ${index}`);
}

/** Keys that act while the focus is on the picture. @type {(drawing: Drawing, event: KeyboardEvent) => (() => void) | false} */
function pictureAction(drawing, event) {
  const erases = event.key === "Delete" || event.key === "Backspace";
  if (drawing.draft) return erases ? () => drawing.draft?.points.length && drawing.undo() : event.key === "Enter" && (() => drawing.finish());
  if (!drawing.selected) return false;
  if (event.key in arrows) return () => nudge(drawing, event);
  if (erases) return () => (drawing.point < 0 ? drawing.deleteShape() : drawing.deletePoint());
  return ["Insert", "+"].includes(event.key) && (() => drawing.addPoint());
}

/**
 * @param {HTMLElement} surface
 * @param {Drawing} drawing
 * @param {() => boolean} cancelPress
 * @param {AbortSignal} signal
 */
export function followKeys(surface, drawing, cancelPress, signal) {
  /** @type {(event: KeyboardEvent) => (() => void) | false} */
  function actionOf(event) {
    const target = /** @type {Element} */ (event.target);
    if (drawing.locked || event.altKey || target.matches("input:not([type=checkbox]), select")) return false;
    if (event.key === "Escape") return () => cancelPress() || drawing.select(0);
    if (!event.ctrlKey && !event.metaKey) return surface.contains(target) && pictureAction(drawing, event);
    const key = event.key.toLowerCase();
    if (key === "y" || (key === "z" && event.shiftKey)) return () => drawing.redo();
    return key === "z" && (() => cancelPress() || drawing.undo());
  }

  document.addEventListener("keydown", (event) => {
    const action = actionOf(event);
    if (!action) return;
    event.preventDefault();
    action();
  }, { signal });
}
