// Each MQTT field, Sparkplug metric and Modbus register, with its value. The box searches and pages, as there can be
// tens of thousands.
import { call, poll } from "../lib/api.js";
import { el, field, fill, heading, notice, placeholder, setText } from "../lib/dom.js";
import { link, number } from "../lib/format.js";
import { onStatus } from "../lib/status.js";
import { protocolNames, tagTables } from "./tags-table.js";

/** @typedef {{total: number, offset: number, rows: import("./tags-table.js").Tag[], protocols: string[], cameras: string[]}} Page */

const pageSize = 100;
const refreshMs = 1000;
// Values older than this are not shown, whatever keeps newer ones away.
const validForMs = 5000;
const typingPauseMs = 150;
// No camera's name has a slash.
const boxChoice = "/";

/**
 * @param {HTMLElement} root
 * @param {import("../app.js").Visit} visit the address is #/tags/CAMERA/PROTOCOL/SEARCH
 */
export async function show(root, { args: [firstCamera = "", firstProtocol = "", firstSearch = ""], signal }) {
  /** @type {Page} */
  const { protocols, cameras } = await call("v1/console/tags?limit=1", { signal });
  if (protocols.length === 0) {
    fill(root, heading("Tags"), el("div", { class: "panel" }, placeholder("This box offers no tags, as no output is on. Add ",
      el("code", {}, "mqtt"), " or ", el("code", {}, "modbus"), " to the config, and run ", el("code", {}, "gantry reload"), ".")));
    return;
  }
  const search = el("input", { name: "search", type: "search", maxlength: 64, placeholder: "Name, topic or register", value: firstSearch, oninput: typed });
  const protocol = select("protocol", [["", "All protocols"], ...protocols.map((name) => [name, protocolNames[name]])], firstProtocol);
  const camera = select("camera", [["", "All"], [boxChoice, "The box itself"], ...cameras.map((name) => [name, name])], firstCamera);
  const download = el("a", { class: "button", download: true }, "Export CSV");
  const tables = tagTables();
  const [failure, noBroker, outcome] = [notice("bad"), notice("warn"), placeholder("Loading…")];
  const [top, bottom] = [pager(turn), pager(turn)];

  let loading = new AbortController();
  let [offset, expiry, typing] = [0, 0, 0];
  signal.addEventListener("abort", () => {
    loading.abort();
    clearTimeout(expiry);
    clearTimeout(typing);
  });

  /** @param {HTMLElement} element @param {string} text */
  function say(element, text) {
    setText(element, text);
    element.hidden = text === "";
  }

  /** @param {string} name @param {string[][]} options @param {string} chosen */
  function select(name, options, chosen) {
    return el("select", { name, onchange: () => watch(0) }, options.map(([value, text]) => el("option", { value, selected: value === chosen }, text)));
  }

  function typed() {
    clearTimeout(typing);
    typing = setTimeout(() => watch(0), typingPauseMs);
  }

  /** @param {number} by */
  function turn(by) {
    tables.element.focus({ preventScroll: true });
    scrollTo(0, 0);
    watch(Math.max(offset + by, 0));
  }

  /** @param {number} from */
  function watch(from) {
    loading.abort();
    const own = (loading = new AbortController());
    const owner = camera.value === boxChoice ? { box: "true" } : { camera: camera.value };
    const query = new URLSearchParams({ protocol: protocol.value, search: search.value, ...owner });
    download.href = `v1/console/tags.csv?${query}`;
    if (camera.value || protocol.value || search.value || location.hash !== link("tags")) {
      history.replaceState(null, "", link("tags", camera.value, protocol.value, search.value));
    }
    poll(refreshMs, own.signal, async () => {
      try {
        const limited = AbortSignal.any([own.signal, AbortSignal.timeout(validForMs)]);
        render(await call(`v1/console/tags?${query}&offset=${from}&limit=${pageSize}`, { signal: limited }));
      } catch (error) {
        if (own.signal.aborted) return;
        tables.forgetValues();
        say(outcome, "");
        say(failure, `No value is current. ${error.name === "TimeoutError" ? "The box does not answer." : error.message}`);
      }
    });
  }

  /** @param {Page} page */
  function render(page) {
    clearTimeout(expiry);
    expiry = setTimeout(tables.forgetValues, validForMs);
    offset = page.offset;
    tables.show(page.rows);
    say(failure, "");
    say(outcome, page.total === 0 ? "No tag matches." : "");
    top.show(page);
    bottom.show(page);
    bottom.element.hidden = page.total <= pageSize;
  }

  const filters = el("form", { class: "panel filters", role: "search", onsubmit: (event) => event.preventDefault() },
    field("Search", search), field("Protocol", protocol), field("Camera", camera), top.element);
  failure.hidden = noBroker.hidden = bottom.element.hidden = true;
  fill(root, heading("Tags", download), el("div", { class: "stack" }, filters, failure, noBroker, tables.element, outcome, bottom.element));
  onStatus(signal, (report) => {
    const down = ["mqtt", "sparkplug"].filter((name) => report?.[name]?.connected === false).map((name) => protocolNames[name]);
    say(noBroker, down.length > 0 ? `Nothing is being published over ${down.join(" or ")}, so the SCADA system has no current value of those tags.` : "");
  });
  watch(0);
}

/** @param {(rows: number) => void} turn */
function pager(turn) {
  const range = el("span", { class: "faint" });
  const previous = el("button", { type: "button", disabled: true, onclick: () => turn(-pageSize) }, "Previous");
  const next = el("button", { type: "button", disabled: true, onclick: () => turn(pageSize) }, "Next");

  /** @param {Page} page */
  function showPlace({ offset, rows, total }) {
    const end = offset + rows.length;
    setText(range, total === 0 ? "" : `${number(offset + 1)} to ${number(end)} of ${number(total)}`);
    [previous.disabled, next.disabled] = [offset === 0, end >= total];
  }

  return { element: el("div", { class: "pager" }, range, el("div", { class: "actions" }, previous, next)), show: showPlace };
}
