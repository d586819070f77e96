// One camera: its live picture, and all that is counted in it.
import { el, fill, notice, placeholder, setText } from "../lib/dom.js";
import { link, number } from "../lib/format.js";
import { qualityBadge, troubles } from "../lib/health.js";
import { livePicture } from "../lib/picture.js";
import { keepList } from "../lib/redraw.js";
import { onSettings } from "../lib/settings.js";
import { onStatus } from "../lib/status.js";
import { cameraCharts } from "./camera-charts.js";
import { cameraTables } from "./camera-tables.js";
import { trails } from "./camera-trails.js";

/** @type {(settings: any, totals: Record<string, {in: number, out: number}> | undefined) => import("../lib/overlay.js").Shapes} */
const withTotals = (settings, totals) => ({
  ...settings,
  lines: settings?.lines.map((/** @type {any} */ line) => ({
    ...line,
    note: `in ${number(totals?.[line.name]?.in)} · out ${number(totals?.[line.name]?.out)}`,
  })),
});

/** @type {(trouble: import("../lib/health.js").Trouble) => HTMLElement} */
const troubleNotice = ({ level, text, advice, detail }) =>
  notice(level, el("strong", {}, `${text}. `), advice, detail ? el("code", {}, detail) : null);

/**
 * @param {HTMLElement} root
 * @param {import("../app.js").Visit} visit
 */
export function show(root, { args: [name = ""], signal, session }) {
  /** @type {any | null} from the status; null without contact */
  let camera = null;
  /** @type {any | undefined} */
  let settings;

  const paths = trails();
  const charts = cameraCharts();
  const tables = cameraTables();
  const picture = livePicture(name, "full", signal, {
    paint: paths.paint,
    onFrame(frame) {
      paths.add(frame);
      charts.addFrame(frame);
    },
  });
  const [title, badge, notices] = [el("h1", {}, name), qualityBadge(), el("div", { class: "stack camera-notices" })];
  const showTroubles = keepList(notices, troubleNotice);
  const page = el("div", {},
    el("div", { class: "heading" }, title, badge.element,
      el("div", { class: "actions" },
        el("a", { class: "button", href: link("events", name) }, "Events"),
        el("a", { class: "button", href: link("draw", name) }, session.role === "administer" ? "Draw zones and lines" : "Zones and lines"))),
    notices,
    el("div", { class: "camera-layout" }, el("div", { class: "stack" }, picture.element, charts.element), tables.element));
  const missing = placeholder(`This box has no camera called “${name}”. `, el("a", { href: link() }, "See all cameras"));

  function update() {
    if (camera) setText(title, camera.title || name);
    badge.update(camera);
    showTroubles(troubles(camera));
    tables.update(camera, settings);
    picture.setShapes(withTotals(settings, camera?.lines));
  }

  onStatus(signal, (report) => {
    camera = report?.cameras.find((/** @type {any} */ each) => each.name === name) ?? null;
    charts.addStatus(camera, picture.element.dataset.state === "live");
    update();
    const wanted = report && !camera ? missing : page;
    if (wanted.parentNode !== root) fill(root, wanted);
  });
  onSettings(signal, (all) => {
    settings = all.get(name);
    update();
  });
}
