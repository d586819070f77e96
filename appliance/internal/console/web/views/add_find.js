// Finds cameras by ONVIF. Nothing goes out on the network until a button is pressed.
import { call } from "../lib/api.js";
import { el, field, fill, notice } from "../lib/dom.js";
import { describe, explain } from "./add_probe.js";

/** @typedef {import("./add_probe.js").Format & {url: string}} Stream */
/**
 * @typedef {import("./add_probe.js").Finding
 *   & {title: string, address: string, maker: string, model: string, notes?: string[], streams: Stream[]}} Found
 */

const nobodyAnswered = "No camera answered. A search does not cross routers, and many cameras come with ONVIF switched off. Ask the camera by its address.";

/** @type {(address: string) => string} */
const hostOf = (address) => address.replace(/^\w+:\/\/|\/.*$/g, "");

/**
 * @param {AbortSignal} signal
 * @param {import("./add.js").Site} site
 * @param {() => {username: string, password: string}} login
 * @param {(camera: Found, url: string) => void} use
 */
export function findPanel(signal, site, login, use) {
  const address = el("input", { name: "device", required: true, class: "mono", autocomplete: "off", autocapitalize: "none", spellcheck: "false", placeholder: "192.0.2.10" });
  const results = el("div", { class: "stack", id: "found", hidden: true });
  let asking = false;

  /** @type {(camera: Found, stream: Stream, place: number) => HTMLElement} */
  function streamRow(camera, stream, place) {
    const known = site.cameras.find((other) => other.address === stream.url);
    const mark = known ? `Added as ${known.name}` : place === 0 && camera.streams.length > 1 && "Best for detection";
    return el("div", { class: "add-stream" },
      el("div", {}, describe(stream) || "Stream", " ", mark && el("span", { class: "badge" }, mark), el("div", { class: "mono faint add-wrap" }, stream.url)),
      el("button", { type: "button", "aria-label": `Use ${stream.url}`, onclick: () => use(camera, stream.url) }, "Use"));
  }

  /** @type {(camera: Found) => HTMLElement} */
  function card(camera) {
    const [host, make] = [hostOf(camera.address), `${camera.maker} ${camera.model}`.trim()];
    const [first, ...rest] = new Set([camera.title, make, host].filter(Boolean));
    return el("div", { class: "add-found" },
      el("div", { class: "add-wrap" }, el("strong", {}, first), " ", el("span", { class: "faint" }, rest.join(" · "))),
      camera.streams.map((stream, place) => streamRow(camera, stream, place)),
      camera.problem && explain("warn", camera),
      (camera.notes ?? []).map((note) => el("div", { class: "faint add-wrap" }, `Note: ${note}`)));
  }

  /** @type {(where: {search: true} | {address: string}, waiting: string) => Promise<void>} */
  async function find(where, waiting) {
    if (asking) return;
    asking = true;
    fill(results, notice("", waiting)).hidden = false;
    try {
      const { cameras, warnings = [] } = await call("v1/console/discover", { json: { ...where, ...login() }, signal });
      fill(results, warnings.map((warning) => notice("warn", warning)), cameras.length === 0 && notice("warn", nobodyAnswered),
        el("span", { class: "unseen", role: "status" }, `${cameras.length} found`), cameras.map(card));
    } catch (error) {
      fill(results, notice("bad", error.message));
    }
    asking = false;
  }

  /** @param {SubmitEvent} event */
  function askOne(event) {
    event.preventDefault();
    find({ address: address.value }, "Asking the camera…");
  }

  return el("form", { class: "panel stack", id: "finding", onsubmit: askOne },
    el("h2", {}, "Or find its stream address"),
    el("div", { class: "add-ask" }, field("Camera's IP address", address), el("button", {}, "Ask it"),
      el("button", { type: "button", onclick: () => find({ search: true }, "Searching the box's networks…") }, "Search the network")),
    el("span", { class: "faint" }, "Both use ONVIF, with the login typed above. A search offers that login to every camera that answers."),
    results);
}
