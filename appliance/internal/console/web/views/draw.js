// #/draw/NAME: draws a camera's zones, lines and masks on its picture.
import { sessionEvents } from "../lib/api.js";
import { copyButton, el, fill, heading, notice, setText } from "../lib/dom.js";
import { link, words } from "../lib/format.js";
import { onStatus } from "../lib/status.js";
import { Drawing } from "./draw/drawing.js";
import { shapeForm } from "./draw/form.js";
import { shapeList } from "./draw/list.js";
import { loadCamera, saving } from "./draw/saving.js";
import { readShapes, yamlOf } from "./draw/shapes.js";
import { stage } from "./draw/stage.js";
import { hint, toolbar } from "./draw/tools.js";

/** @type {Map<string, Drawing>} by camera: unsaved drawings that wait for the next login */
const interrupted = new Map();

/** @type {(name: string, signal: AbortSignal) => HTMLElement} */
function blindNotice(name, signal) {
  const element = Object.assign(notice("warn"), { hidden: true });
  onStatus(signal, (report) => {
    const camera = report?.cameras.find((/** @type {any} */ each) => each.name === name);
    // Each save restarts the camera, and the picture itself says that it is waiting.
    element.hidden = !camera || camera.quality === "good" || ["starting", "stopped"].includes(camera.reason);
    if (!element.hidden) setText(element, `This camera is blind (${words(camera.reason)}) and counts nothing. You can still draw, but check the shapes once it sees again.`);
  });
  return element;
}

/** @type {(drawing: Drawing, open: boolean, signal: AbortSignal) => HTMLElement} */
function yamlPanel(drawing, open, signal) {
  const text = el("pre", { tabindex: 0 });
  drawing.follow(signal, () => setText(text, yamlOf(drawing.shapes)));
  return el("details", { class: "panel draw-yaml", open }, el("summary", {}, "As YAML"), el("div", { class: "stack" }, text,
    el("div", { class: "draw-copy" },
      el("span", { class: "faint" }, "For this camera in the config file. Keep a shape's other keys, such as dwell or modbus_address."),
      copyButton("the YAML", () => yamlOf(drawing.shapes)))));
}

/** @type {(root: HTMLElement, visit: import("../app.js").Visit) => Promise<void>} */
export async function show(root, { args: [name = ""], signal, session, guard }) {
  const { config, camera } = await loadCamera(name, signal);
  const drawing = interrupted.get(name) ?? new Drawing();
  if (!interrupted.delete(name)) drawing.begin(config.revision, readShapes(camera));
  guard(() => drawing.unsaved || Boolean(drawing.draft?.points.length));
  sessionEvents.addEventListener("expired", () => drawing.unsaved && interrupted.set(name, drawing), { signal });

  const mayAdminister = session.role === "administer";
  const picture = stage(name, drawing, signal);
  const { actions, messages, warning } = saving(name, drawing, mayAdminister, config.why_not, signal);
  fill(root,
    heading(`Draw on ${camera.title || name}`, ...actions, el("a", { class: "button", href: link("camera", name) }, "Close")),
    el("div", { class: "draw" },
      el("div", { class: "draw-main" }, toolbar(drawing, picture, signal), picture.element, hint(drawing, signal)),
      el("div", { class: "draw-side" },
        messages,
        blindNotice(name, signal),
        shapeList(drawing, picture, signal),
        shapeForm(camera.labels ?? [], drawing, picture, signal),
        warning,
        yamlPanel(drawing, !mayAdminister || !config.writable, signal))));
}
