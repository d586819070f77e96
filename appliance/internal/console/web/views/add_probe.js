// The connection test. Its outcome holds only for the settings that it was made with.
import { call } from "../lib/api.js";
import { el, fill, notice } from "../lib/dom.js";
import { number } from "../lib/format.js";

/** @typedef {{codec?: string, width?: number, height?: number, fps?: number}} Format */
/** @typedef {{code?: string, problem?: string, advice?: string}} Finding */
/** @typedef {Format & Finding & {ok: boolean, fingerprint?: string, picture?: string}} Outcome */
/** @typedef {{url: string, username: string, password: string, default_login: boolean}} Connection */

const codecNames = new Map(Object.entries({ h264: "H.264", h265: "H.265", hevc: "H.265" }));

/** @type {(format: Format) => string} */
export const describe = ({ codec, width, height, fps }) =>
  [codec && (codecNames.get(codec) ?? codec.toUpperCase()), width && `${width} × ${height}`, fps && `${number(fps, fps % 1 ? 1 : 0)} fps`]
    .filter(Boolean).join(" · ");

/** @type {(level: "warn" | "bad", finding: Finding) => HTMLElement} */
export const explain = (level, { problem, advice }) => notice(level, el("strong", {}, problem), "\n", advice);

/** The page's policy allows a blob as a picture, and no data URL. @type {(base64: string) => HTMLElement} */
function pictureOf(base64) {
  const src = URL.createObjectURL(new Blob([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))], { type: "image/jpeg" }));
  return el("img", { src, alt: "A still picture from the camera", onload: () => URL.revokeObjectURL(src) });
}

/**
 * @param {AbortSignal} signal
 * @param {() => Connection} connection
 * @param {(outcome: Outcome | null) => void} onChange
 */
export function testPanel(signal, connection, onChange) {
  const body = el("div", { class: "stack", id: "outcome" });
  const element = el("section", { class: "panel", tabindex: -1 }, el("h2", {}, "2 · Check the picture"), body);
  /** @type {Outcome | null} */
  let outcome = null;
  /** @type {Promise<Outcome | null> | null} */
  let running = null;
  let attempt = new AbortController();
  let fingerprint = "";
  signal.addEventListener("abort", () => attempt.abort());
  const settings = () => ({ ...connection(), ...(fingerprint && { fingerprint }) });

  /** @type {(state: string, ...children: import("../lib/dom.js").Child[]) => void} */
  function display(state, ...children) {
    fill(body, ...children).dataset.state = state;
  }

  /** @type {(state: string, text: string) => void} */
  const wait = (state, text) => display(state, el("p", { class: "add-screen", role: "status" }, text));

  /** @param {string} offered */
  function trustOffer(offered) {
    function trust() {
      fingerprint = offered;
      run();
      element.focus();
    }
    return el("div", { class: "stack" }, el("code", { class: "add-wrap" }, offered.replace(/..(?!$)/g, "$&:")),
      el("div", {}, el("button", { type: "button", onclick: trust }, "Trust this certificate and test again")));
  }

  /** @param {Outcome} found */
  function report(found) {
    if (!found.ok) {
      display("failed", explain("bad", found), found.fingerprint && trustOffer(found.fingerprint));
      return;
    }
    display("passed", el("div", { class: "add-screen" }, pictureOf(found.picture ?? "")),
      el("div", { class: "actions", role: "status" }, el("span", { class: "badge" }, "Connected"), describe(found),
        el("span", { class: "faint" }, `Still picture, taken at ${new Date().toLocaleTimeString("sv-SE")}`)),
      found.problem && explain("warn", found));
  }

  /** @param {{trust?: boolean}} [also] trust forgets the certificate too */
  function forget({ trust = false } = {}) {
    attempt.abort();
    [outcome, running] = [null, null];
    if (trust) fingerprint = "";
    if (body.dataset.state !== "untested") wait("untested", "Test the connection to see the camera's picture.");
    onChange(null);
  }

  /** @type {(signal: AbortSignal) => Promise<Outcome | null>} */
  async function ask(signal) {
    try {
      report((outcome = await call("v1/console/probe", { json: settings(), signal })));
      onChange(outcome);
    } catch (error) {
      if (signal.aborted) return null;
      display("failed", notice("bad", `The test could not be made: ${error.message}`));
    }
    running = null;
    body.scrollIntoView({ block: "nearest" });
    return outcome;
  }

  /** A second press joins the test under way, so that the camera sees one login. @type {() => Promise<Outcome | null>} */
  function run() {
    if (running) return running;
    forget();
    wait("testing", "Connecting, and waiting for a picture. This can take 15 seconds…");
    attempt = new AbortController();
    return (running = ask(attempt.signal));
  }

  wait("untested", "Test the connection to see the camera's picture.");
  return { element, run, forget, settings, outcome: () => outcome };
}
