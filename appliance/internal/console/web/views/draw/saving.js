// Saving, and the ways on when the box refuses.
import { call } from "../../lib/api.js";
import { el, fill, notice, setText } from "../../lib/dom.js";
import { merge } from "./merge.js";
import { consequences, faultOf } from "./review.js";
import { entryOf, listsOf, readShapes } from "./shapes.js";
import { command } from "./tools.js";

/** @typedef {import("./drawing.js").Drawing} Drawing */

/** @type {(name: string, signal: AbortSignal) => Promise<{config: any, camera: any}>} */
export async function loadCamera(name, signal) {
  const config = await call("v1/console/cameras", { signal });
  const camera = config.cameras.find((/** @type {any} */ each) => each.name === name);
  if (!camera) throw new Error(`The config has no camera called “${name}”.`);
  return { config, camera };
}

/** @type {(drawing: Drawing) => object} */
const requestOf = ({ revision, shapes }) =>
  ({ revision, ...listsOf(shapes, (shape) => ({ ...entryOf(shape), was: shape.saved?.was })) });

/**
 * @param {string} name the camera's
 * @param {Drawing} drawing
 * @param {boolean} mayAdminister
 * @param {string} whyNot why the box cannot write its config, or ""
 * @param {AbortSignal} signal
 * @returns {{actions: HTMLElement[], messages: HTMLElement[], warning: HTMLElement}}
 */
export function saving(name, drawing, mayAdminister, whyNot, signal) {
  const state = el("span", { class: "draw-state faint", role: "status" });
  const outcome = el("div", { class: "draw-outcome stack", tabindex: -1, hidden: true });
  const warning = notice("warn");
  const offReason = el("span");
  const off = el("div", { class: "draw-off stack" },
    notice("", el("strong", {}, "Saving is off: "), offReason, "\nYou can still draw, and copy the YAML."),
    mayAdminister && el("div", {}, el("button", { type: "button", onclick: () => catchUp(true) }, "Check again")));
  const faults = () => drawing.shapes.filter((shape) => faultOf(shape, drawing.shapes)).length;
  /** @type {unknown} the shapes that the outcome is about, if a change to them ends it */
  let toldOf = null;

  /** @type {(...content: HTMLElement[]) => void} */
  function tell(...content) {
    toldOf = null;
    fill(outcome, content).hidden = content.length === 0;
    outcome.focus();
  }

  /** @type {(work: () => Promise<void>) => Promise<void>} */
  async function withLock(work) {
    drawing.locked = true;
    drawing.changed();
    try {
      await work();
    } catch (error) {
      if (!signal.aborted) refused(error);
    }
    drawing.locked = false;
    drawing.changed();
  }

  /** @param {any} error */
  function refused(error) {
    if (error.status === 409) {
      tell(notice("warn", "Not saved: the config file was edited, or Gantry restarted, while you were drawing. Your drawing is still here."),
        el("div", { class: "actions" },
          el("button", { type: "button", class: "primary", onclick: () => catchUp(true) }, "Keep both"),
          el("button", { type: "button", onclick: () => catchUp(false) }, "Drop my changes")));
    } else if (error.status === 0) {
      tell(notice("bad", `${error.message} The save may not have arrived. Your drawing is still here: save it again.`));
    } else {
      tell(notice("bad", [error.message, ...(error.body?.faults ?? []).map((/** @type {string} */ fault) => `• ${fault}`)].join("\n")));
    }
  }

  const save = () => withLock(async () => {
    const path = `v1/console/cameras/${encodeURIComponent(name)}/shapes`;
    const { revision, notes } = await call(path, { method: "PUT", json: requestOf(drawing) });
    drawing.markSaved(revision);
    tell(notice("", ["Saved and in force.", ...(notes ?? [])].join("\n")));
    toldOf = drawing.shapes;
  });

  /** Takes up the file as it is now. Nothing is written until the installer has seen the result. @param {boolean} keepMine */
  const catchUp = (keepMine) => drawing.locked || withLock(async () => {
    const { config, camera } = await loadCamera(name, signal);
    whyNot = config.why_not;
    // The shapes in force may not be the file's yet.
    if (whyNot && keepMine) return tell();
    const theirs = readShapes(camera);
    const { shapes, notes } = merge(drawing.saved, drawing.shapes, theirs);
    drawing.begin(config.revision, theirs, keepMine ? shapes : theirs);
    const lead = drawing.unsaved ? "Your changes now lie over the new file. Check them, and save." : "This is what the file holds now.";
    const details = notes.length ? notes : ["Nobody else changed this camera's outlines, names or classes."];
    tell(notice("", [lead, ...(keepMine ? details : [])].join("\n")));
  });

  const discard = command("Discard changes", () => drawing.replace(drawing.saved), () => drawing.unsaved, drawing, signal);
  const button = command("Save", save, () => mayAdminister && !whyNot && drawing.unsaved && faults() === 0 && !drawing.draft?.points.length, drawing, signal);
  button.classList.add("primary");

  function stateText() {
    if (drawing.locked) return "Saving…";
    if (drawing.draft?.points.length) return `Finish the ${drawing.draft.kind} to save`;
    if (faults() > 0) return `Mend ${faults() === 1 ? "one shape" : `${faults()} shapes`} to save`;
    return drawing.unsaved ? "Unsaved changes" : "";
  }

  drawing.follow(signal, () => {
    setText(state, stateText());
    setText(offReason, mayAdminister ? whyNot : "your token may only view.");
    off.hidden = mayAdminister && !whyNot;
    setText(warning, consequences(drawing.saved, drawing.shapes).join("\n"));
    warning.hidden = warning.textContent === "";
    if (toldOf && toldOf !== drawing.shapes) tell();
  });
  return { actions: [state, discard, button], messages: [outcome, off], warning };
}
