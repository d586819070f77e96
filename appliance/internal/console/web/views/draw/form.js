// The settings of the selected shape.
import { el, field, fill, setText } from "../../lib/dom.js";
import { nameFault } from "./review.js";
import { kindTitles } from "./shapes.js";
import { command } from "./tools.js";

/** @typedef {import("./drawing.js").Drawing} Drawing */

const searchFromLabels = 12;

/** @type {(labels: string[], drawing: Drawing, signal: AbortSignal) => HTMLElement} */
function classPicker(labels, drawing, signal) {
  const summary = el("summary");
  const choices = el("div", { class: "draw-choices" });
  const search = el("input", { type: "search", placeholder: "Find a class", "aria-label": "Find a class", hidden: labels.length < searchFromLabels, oninput: offer });
  const picker = el("details", { class: "draw-classes", ontoggle: offer }, summary, search, choices);
  let offeredFor = 0;

  /** @type {(label: string, wanted: boolean) => void} */
  function choose(label, wanted) {
    // A zone's Modbus registers are in the order of its classes, so a new one goes last.
    const others = drawing.selected?.classes.filter((each) => each !== label) ?? [];
    drawing.update({ classes: wanted ? [...others, label] : others });
  }

  function offer() {
    const chosen = drawing.selected?.classes ?? [];
    const found = [...new Set([...chosen, ...labels])].filter((label) => label.toLowerCase().includes(search.value.trim().toLowerCase()));
    fill(choices, found.length === 0 && el("span", { class: "faint" }, "The camera reports no such class."), picker.open && found.map((label) => {
      const box = el("input", { type: "checkbox", value: label, checked: chosen.includes(label), onchange: () => choose(label, box.checked) });
      return el("label", {}, box, label);
    }));
  }

  drawing.follow(signal, () => {
    const chosen = drawing.selected?.classes ?? [];
    if (offeredFor !== drawing.selectedId) [offeredFor, picker.open, search.value] = [drawing.selectedId, false, ""];
    setText(summary, chosen.join(", ") || "All classes");
    for (const box of choices.querySelectorAll("input")) box.checked = chosen.includes(box.value);
  });
  return el("div", { class: "field", role: "group", "aria-label": "Classes" }, el("span", {}, "Classes"), picker);
}

/** @type {(labels: string[], drawing: Drawing, stage: import("./stage.js").Stage, signal: AbortSignal) => HTMLElement} */
export function shapeForm(labels, drawing, stage, signal) {
  const title = el("h2");
  const name = el("input", {
    name: "name", autocomplete: "off", autocapitalize: "none", spellcheck: "false",
    oninput: () => drawing.update({ name: name.value.trim() }, "name"),
  });
  const anchor = el("select", { name: "anchor", onchange: () => drawing.update({ anchor: anchor.value }) },
    el("option", { value: "bottom" }, "Bottom: things on the ground"),
    el("option", { value: "center" }, "Center: seen from above"));
  const nameField = field("Name", name);

  function deleteShape() {
    drawing.deleteShape();
    stage.element.focus({ preventScroll: true });
  }
  const flip = command("Flip direction", () => drawing.update({ points: drawing.selected?.points.toReversed() }), () => true, drawing, signal);
  const addPoint = command("Add point", () => drawing.addPoint(), () => drawing.canAddPoint, drawing, signal);
  const deletePoint = command("Delete point", () => drawing.deletePoint(), () => drawing.canDeletePoint, drawing, signal);
  const remove = command("Delete", deleteShape, () => true, drawing, signal);
  const form = el("section", { class: "panel stack draw-form" }, title, nameField, classPicker(labels, drawing, signal), field("Anchor", anchor),
    el("div", { class: "actions" }, flip, addPoint, deletePoint, remove));

  drawing.follow(signal, () => {
    const shape = drawing.selected;
    form.hidden = !shape;
    if (!shape) return;
    setText(title, kindTitles[shape.kind]);
    setText(remove, `Delete ${shape.kind}`);
    if (name.value.trim() !== shape.name) name.value = shape.name;
    name.ariaInvalid = String(nameFault(shape, drawing.shapes) !== "");
    anchor.value = shape.anchor;
    nameField.hidden = shape.kind === "mask";
    flip.hidden = shape.kind !== "line";
    addPoint.hidden = deletePoint.hidden = shape.kind === "line";
  });
  return form;
}
