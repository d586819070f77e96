// One camera on the overview.
import { el, setText } from "../lib/dom.js";
import { duration, link, number, unknown } from "../lib/format.js";
import { qualityBadge, troubles } from "../lib/health.js";
import { livePicture } from "../lib/picture.js";

/**
 * @typedef {object} Tile
 * @property {HTMLElement} element
 * @property {(camera: any | null) => void} update takes the camera from the status, or null without contact
 * @property {(shapes: import("../lib/overlay.js").Shapes) => void} setShapes
 * @property {(size: import("../lib/live.js").Size) => void} setSize
 * @property {() => boolean} isCalm whether it has nothing to complain of
 * @property {() => void} remove
 */

/** Leaves out the zeros, of which a model may have 80. @type {(counts: Record<string, number> | null | undefined) => string} */
function countsText(counts) {
  if (!counts) return `Counts ${unknown}`;
  const seen = Object.entries(counts).filter(([, count]) => count > 0);
  return seen.map(([label, count]) => `${label} ${number(count)}`).join(" · ") || "Nothing detected";
}

/** @type {(camera: any | null) => import("../lib/health.js").Trouble[]} */
const raisedRules = (camera) =>
  Object.entries(camera?.rules ?? {}).flatMap(([name, raised]) => (raised ? [{ level: "warn", text: `Rule ${name} is raised` }] : []));

/** For text that may be cut short. @type {(element: HTMLElement, text: string) => void} */
function setWithTip(element, text) {
  setText(element, text);
  if (element.title !== text) element.title = text;
}

/** @type {(name: string, viewSignal: AbortSignal) => Tile} */
export function tile(name, viewSignal) {
  const life = new AbortController();
  viewSignal.addEventListener("abort", () => life.abort(), { signal: life.signal });
  const picture = livePicture(name, "tile", life.signal);
  const badge = qualityBadge();
  const [title, counts, rate] = ["title", "counts", "rate faint"].map((part) => el("span", { class: `tile-${part}` }));
  const [reason, detail] = [el("strong"), el("span")];
  const trouble = el("div", { class: "tile-trouble" }, reason, detail);
  const element = el("li", { class: "camera-tile", "data-camera": name },
    el("a", { href: link("camera", name) },
      el("div", { class: "tile-head" }, title, badge.element),
      el("div", { class: "tile-screen" }, picture.element, trouble),
      el("div", { class: "tile-foot" }, counts, rate)));

  /** @type {Tile["update"]} */
  function update(camera) {
    const all = [...troubles(camera), ...raisedRules(camera)];
    if (camera) setWithTip(title, camera.title || name);
    badge.update(camera);
    element.dataset.level = all[0]?.level ?? "";
    trouble.hidden = all.length === 0;
    setWithTip(reason, all.map(({ text }) => text).join(". "));
    setWithTip(detail, all[0]?.detail ?? "");
    setWithTip(counts, countsText(camera?.counts));
    setText(rate, `${number(camera?.analysed_fps, 1)} fps · age ${duration(camera?.result_age_s)}`);
  }

  function remove() {
    life.abort();
    element.remove();
  }
  return { element, update, setShapes: picture.setShapes, setSize: picture.setSize, isCalm: () => trouble.hidden, remove };
}
