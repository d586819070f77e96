// The box and all of its cameras at a glance.
import { el, fill, heading, placeholder } from "../lib/dom.js";
import { link } from "../lib/format.js";
import { onSettings } from "../lib/settings.js";
import { onStatus } from "../lib/status.js";
import { boxSummary } from "./overview-box.js";
import { tile } from "./overview-tile.js";

// So few cameras get tiles that are larger than a tile's picture.
const fewCameras = 2;

/** The least width of a tile. @type {(cameras: number) => string} */
function tileWidth(cameras) {
  if (cameras <= fewCameras) return `max(${cameras === 1 ? 520 : 360}px, 40%)`;
  return `${cameras <= 6 ? 360 : cameras <= 12 ? 300 : 220}px`;
}

/** @type {(mayAdd: boolean) => HTMLElement} */
const emptyState = (mayAdd) =>
  el("section", { class: "panel no-cameras", hidden: true },
    el("strong", {}, "No cameras yet"),
    el("span", { class: "faint" }, mayAdd ? "Add one by its address, or search the network for it." : "Someone with the administer role can add one."),
    mayAdd && el("a", { class: "button primary", href: link("add") }, "Add the first camera"));

/**
 * @param {HTMLElement} root
 * @param {import("../app.js").Visit} visit
 */
export function show(root, { signal, session }) {
  /** @type {Map<string, import("./overview-tile.js").Tile>} */
  const tiles = new Map();
  /** @type {Map<string, any>} */
  let settings = new Map();
  /** @type {any | null} */
  let report = null;

  const mayAdd = session.role === "administer";
  const summary = boxSummary();
  const grid = el("ul", { class: "tiles", "aria-label": "Cameras" });
  const empty = emptyState(mayAdd);
  const allWell = Object.assign(placeholder("No camera has a fault, a warning or a raised rule."), { hidden: true });
  const onlyFaults = el("button", { "aria-pressed": "false", hidden: true, onclick: toggle }, "Only faults");
  const page = el("div", {},
    heading("Overview", onlyFaults, mayAdd && el("a", { class: "button", href: link("add") }, "Add a camera")),
    el("div", { class: "stack" }, summary.facts, summary.notices, grid, empty, allWell));

  function toggle() {
    onlyFaults.ariaPressed = String(onlyFaults.ariaPressed !== "true");
    update();
  }

  /** Moves only tiles that are out of place, since one that is moved loses the focus. @param {string[]} names */
  function arrange(names) {
    for (const [name, gone] of tiles) {
      if (names.includes(name)) continue;
      gone.remove();
      tiles.delete(name);
    }
    names.forEach((name, i) => {
      const wanted = tiles.get(name) ?? tile(name, signal);
      if (!tiles.has(name)) wanted.setShapes(settings.get(name) ?? {});
      tiles.set(name, wanted);
      wanted.setSize(names.length <= fewCameras ? "full" : "tile");
      if (grid.children[i] !== wanted.element) grid.insertBefore(wanted.element, grid.children[i] ?? null);
    });
    grid.style.setProperty("--tile", tileWidth(names.length));
  }

  function update() {
    const cameras = new Map(report?.cameras.map((/** @type {any} */ camera) => [camera.name, camera]));
    if (report) arrange([...cameras.keys()]);
    summary.update(report);
    onlyFaults.hidden = tiles.size < 2;
    const filtered = report !== null && !onlyFaults.hidden && onlyFaults.ariaPressed === "true";
    for (const [name, each] of tiles) {
      each.update(cameras.get(name) ?? null);
      each.element.hidden = filtered && each.isCalm();
    }
    grid.hidden = [...tiles.values()].every(({ element }) => element.hidden);
    allWell.hidden = !(filtered && grid.hidden);
    empty.hidden = report?.cameras.length !== 0;
  }

  onStatus(signal, (next) => {
    report = next;
    update();
    if (page.parentNode !== root) fill(root, page);
  });
  onSettings(signal, (next) => {
    settings = next;
    for (const [name, each] of tiles) each.setShapes(settings.get(name) ?? {});
  });
}
