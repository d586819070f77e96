// The buttons above the picture, and the hint under it.
import { el, setText } from "../../lib/dom.js";
import { rectangle } from "./geometry.js";
import { kinds, kindTitles } from "./shapes.js";

/** @typedef {import("./drawing.js").Drawing} Drawing */
/** @typedef {import("./geometry.js").Point} Point */

/** @type {Record<import("./shapes.js").Kind, Point[]>} what the keyboard starts with */
const starters = { zone: rectangle([0.3, 0.4], [0.7, 0.8]), line: [[0.5, 0.8], [0.5, 0.2]], mask: rectangle([0.3, 0.1], [0.7, 0.3]) };

/**
 * A button that is off keeps the focus, which a disabled one would drop.
 * @param {string} text
 * @param {() => void} action
 * @param {() => boolean} available
 * @param {Drawing} drawing
 * @param {AbortSignal} signal
 */
export function command(text, action, available, drawing, signal) {
  const on = () => !drawing.locked && available();
  const button = el("button", { type: "button", onclick: () => on() && action() }, text);
  drawing.follow(signal, () => (button.ariaDisabled = String(!on())));
  return button;
}

/** @type {(drawing: Drawing, stage: import("./stage.js").Stage, signal: AbortSignal) => HTMLElement} */
export function toolbar(drawing, stage, signal) {
  const adders = kinds.map((kind) => {
    /** @param {MouseEvent} event */
    function choose(event) {
      if (drawing.locked) return;
      const byKeyboard = event.detail === 0;
      if (byKeyboard) {
        drawing.add(kind, starters[kind]);
        stage.focusShape();
      } else if (drawing.draft?.kind === kind) drawing.select(0);
      else drawing.startDraft(kind);
    }
    const button = el("button", { type: "button", "aria-label": `Add ${kind}`, onclick: choose }, swatch(kind), kindTitles[kind]);
    drawing.follow(signal, () => (button.ariaPressed = String(drawing.draft?.kind === kind)));
    return button;
  });
  const finish = command("Finish", () => drawing.finish(), () => drawing.canFinish, drawing, signal);
  const cancel = el("button", { type: "button", onclick: () => drawing.select(0) }, "Cancel");
  drawing.follow(signal, () => ([finish.hidden, cancel.hidden] = [!drawing.draft || drawing.draft.kind === "line", !drawing.draft]));
  return el("div", { class: "draw-tools" },
    el("div", { class: "actions" }, adders, finish, cancel),
    el("div", { class: "actions" },
      command("Undo", () => drawing.undo(), () => drawing.canUndo, drawing, signal),
      command("Redo", () => drawing.redo(), () => drawing.canRedo, drawing, signal),
      stage.freeze));
}

/** @type {(kind: string) => HTMLElement} */
export const swatch = (kind) => el("span", { class: `draw-swatch ${kind}` });

/** @type {(drawing: Drawing) => string} */
function hintOf({ draft, selected, canFinish }) {
  if (draft?.kind === "line") return draft.points.length ? "Place the other end. The arrow points the way that counts as in." : "Place one end and then the other, or drag across.";
  if (canFinish) return "Place more corners, or finish on the first one.";
  if (draft) return draft.points.length ? "Place the next corner." : "Place the corners one by one, or drag out a rectangle.";
  if (!selected) return "Choose Zone, Line or Mask to draw one, or pick a shape to change it.";
  const keys = "Keys: Tab to a point, arrows to move it, Shift for fine steps";
  return selected.kind === "line" ? `Drag an end or the line. ${keys}.` : `Drag a corner or the shape, or a + for a new corner. ${keys}, Insert, Delete.`;
}

/** @type {(drawing: Drawing, signal: AbortSignal) => HTMLElement} */
export function hint(drawing, signal) {
  const [text, key] = [el("span", { id: "draw-hint", role: "status" }), el("span")];
  drawing.follow(signal, () => {
    const kind = drawing.selected?.kind;
    setText(text, hintOf(drawing));
    setText(key, !kind ? "An object is where its dot is" : kind === "mask" ? "Would be ignored" : kind === "zone" ? "Counts in this zone" : "Counts if it crosses");
  });
  return el("div", { class: "draw-hint faint" }, text, el("span", { class: "draw-key" }, el("span", { class: "draw-dot" }), key));
}
