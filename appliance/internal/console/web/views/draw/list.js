// The list of shapes, with the faults of each.
import { el, fill, setText } from "../../lib/dom.js";
import { faultOf } from "./review.js";
import { kinds, kindTitles, labelOf, ofKind } from "./shapes.js";
import { swatch } from "./tools.js";

/** @typedef {import("./shapes.js").Shape} Shape */

/** @type {(drawing: import("./drawing.js").Drawing, stage: import("./stage.js").Stage, signal: AbortSignal) => HTMLElement} */
export function shapeList(drawing, stage, signal) {
  const list = el("ul", { class: "draw-list" });
  const none = el("p", { class: "faint" }, "None yet. A zone says what is in an area, a line counts what passes, and a mask hides what is in it.");

  /** @param {Shape} shape */
  function newRow({ id, kind }) {
    const [name, detail, fault] = [el("strong"), el("span", { class: "faint" }), el("span", { class: "draw-fault" })];
    /** @param {MouseEvent} event */
    function choose(event) {
      // A second Enter goes on to the picture, which lies before the list in the order of Tab.
      if (event.detail === 0 && drawing.selectedId === id) stage.focusShape();
      else drawing.select(id);
    }
    const button = el("button", { type: "button", onclick: choose }, swatch(kind), name, detail, fault);
    /** @param {Shape} shape */
    function update(shape) {
      setText(name, labelOf(shape, drawing.shapes));
      setText(detail, `${kindTitles[kind]} · ${shape.classes.join(", ") || "all classes"}`);
      setText(fault, faultOf(shape, drawing.shapes));
      button.ariaCurrent = String(id === drawing.selectedId);
    }
    return { item: el("li", {}, button), update };
  }

  /** @type {Map<number, ReturnType<typeof newRow>>} */
  let rows = new Map();
  drawing.follow(signal, () => {
    const shapes = kinds.flatMap((kind) => ofKind(drawing.shapes, kind));
    // Rows are put back only when the list changes, as that drops the focus.
    if (String(shapes.map((shape) => shape.id)) !== String([...rows.keys()])) {
      rows = new Map(shapes.map((shape) => [shape.id, rows.get(shape.id) ?? newRow(shape)]));
      fill(list, [...rows.values()].map((row) => row.item));
    }
    for (const shape of shapes) rows.get(shape.id)?.update(shape);
    none.hidden = shapes.length > 0;
  });
  return el("section", { class: "panel" }, el("h2", {}, "Shapes"), none, list);
}
