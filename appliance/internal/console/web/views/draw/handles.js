// The selected shape's handles. They are buttons, so Tab reaches them.
import { el, fill } from "../../lib/dom.js";
import { middle } from "./geometry.js";

/** @typedef {import("./geometry.js").Point} Point */

// On a shorter edge, in CSS pixels, the handle that adds a point would lie under those of its ends.
const leastEdge = 70;

/** @type {(handle: HTMLElement, point: Point) => HTMLElement} */
function placed(handle, [x, y]) {
  Object.assign(handle.style, { left: `${x * 100}%`, top: `${y * 100}%` });
  return handle;
}

/**
 * @param {import("./drawing.js").Drawing} drawing
 * @param {HTMLElement} surface takes the focus from a handle that goes
 * @returns {{element: HTMLElement, update: (w: number, h: number) => void, focus: () => void}}
 */
export function handles(drawing, surface) {
  /** @type {(index: number, look: string) => HTMLElement} */
  const button = (index, look) => el("button", {
    type: "button", class: `draw-handle ${look}`, "data-point": index,
    onfocus: () => drawing.point !== index && drawing.select(drawing.selectedId, index),
  });
  const [edges, corners, whole] = [el("div"), el("div"), button(-1, "whole")];
  const element = el("div", { class: "draw-handles" }, edges, whole, corners);
  const current = () => /** @type {HTMLElement} */ (corners.children[drawing.point] ?? whole);
  const focus = () => current().focus({ preventScroll: true });

  /** @type {(w: number, h: number) => void} */
  function update(w, h) {
    const { selected } = drawing;
    const hadFocus = element.contains(document.activeElement);
    element.hidden = !selected;
    if (!selected) return hadFocus ? surface.focus({ preventScroll: true }) : undefined;
    const { kind, points } = selected;
    while (corners.children.length < points.length) corners.append(button(corners.children.length, "corner"));
    // The middle of a line is left to its arrow.
    placed(whole, middle(kind === "line" ? [points[0], middle(points)] : points)).ariaLabel = `Whole ${kind}`;
    points.forEach((point, i) => {
      const title = kind === "line" ? ["Start", "End"][i] : `Point ${i + 1} of ${points.length}`;
      placed(/** @type {HTMLElement} */ (corners.children[i]), point).ariaLabel = `${title}, at ${point.join(", ")}`;
    });
    for (const handle of [whole, ...corners.children]) handle.classList.toggle("current", handle === current());
    if (hadFocus) focus();
    while (corners.children.length > points.length) corners.lastChild?.remove();

    fill(edges, drawing.canAddPoint && points.map((from, i) => {
      const to = points[(i + 1) % points.length];
      return Math.hypot((to[0] - from[0]) * w, (to[1] - from[1]) * h) >= leastEdge
        && placed(el("span", { class: "draw-handle edge", "data-edge": i, title: "Add a point" }), middle([from, to]));
    }));
  }
  return { element, update, focus };
}
