// The stored events, newest first. The first page follows new ones.
import { call, poll, retryIfPassing } from "../lib/api.js";
import { el, fill, heading, notice, placeholder, setText } from "../lib/dom.js";
import { localTime, words } from "../lib/format.js";
import { onStatus } from "../lib/status.js";
import { filterForm } from "./events-filters.js";
import { eventTable } from "./events-table.js";

/** @typedef {import("./events-table.js").Event} Event */
/** @typedef {{name: string, title: string, rules: string[], snapshot_kinds: string[]}} Camera */
/** @typedef {{events: Event[], blind_at_start: Event[], older: string | null, newest: string, kept_since: string | null}} Page */

const pageSize = 50;
const followMs = 1000;
const patienceMs = 15000;

/**
 * @param {HTMLElement} root
 * @param {import("../app.js").Visit} visit
 */
export async function show(root, { args, signal }) {
  /** @type {{cameras: Camera[], kinds: string[], time: string}} */
  const choices = await call("v1/console/events/choices", { signal });
  const filters = filterForm(choices, args, () => turnTo([]));
  const table = eventTable(choices.cameras, signal);
  const state = el("span", { class: "faint", role: "status", "data-part": "state" });
  const pause = el("button", { type: "button", onclick: togglePause }, "Pause");
  const download = el("a", { class: "button", download: true }, "Export CSV");
  const [blindNow, hint, outcome, ending] = [notice("warn"), el("div"), el("div"), el("span", { class: "faint" })];
  const newest = el("button", { type: "button", onclick: () => turn([]) }, "Newest");
  const newer = el("button", { type: "button", onclick: () => turn(trail.slice(0, -1)) }, "Newer");
  const older = el("button", { type: "button", onclick: () => turn([...trail, String(page?.older)]) }, "Older");
  const list = el("div", { class: "panel event-list", tabindex: -1 }, table.element, outcome);

  /** @type {string[]} the cursor of each page turned to */
  let trail = [];
  /** @type {Page | null} */
  let page = null;
  /** @type {Event[]} */
  let blindAtStart = [];
  /** @type {any} the box's status: null without contact, undefined before the first */
  let report;
  let query = new URLSearchParams();
  let loading = new AbortController();
  let [paused, behind] = [false, false];
  signal.addEventListener("abort", () => loading.abort());

  /** @type {(more: Record<string, string>) => string} */
  const queryWith = (more) => String(new URLSearchParams([...query, ...Object.entries(more)]));

  /** @param {string[]} cursors */
  function turn(cursors) {
    list.focus({ preventScroll: true });
    scrollTo(0, 0);
    turnTo(cursors);
  }

  /** @param {string[]} cursors */
  async function turnTo(cursors) {
    loading.abort();
    const own = (loading = new AbortController());
    [trail, page, behind] = [cursors, null, false];
    render();
    fill(outcome, placeholder("Loading…"));
    try {
      if (trail.length === 0) useFilters();
      const place = trail.length > 0 ? { before: trail[trail.length - 1] } : {};
      page = await call(`v1/events?${queryWith({ limit: String(pageSize), ...place })}`, { signal: own.signal });
      if (trail.length === 0) blindAtStart = page.blind_at_start;
      render();
      if (trail.length === 0) poll(followMs, own.signal, () => follow(own.signal));
    } catch (error) {
      if (own.signal.aborted) return;
      const again = el("button", { type: "button", onclick: () => turn(error.status === 410 ? [] : cursors) }, "Try again");
      fill(outcome, el("div", { class: "stack event-failure" }, notice("bad", error.message), el("div", {}, again)));
      retryIfPassing(error, own.signal, () => turnTo(cursors));
    }
  }

  function useFilters() {
    download.removeAttribute("href");
    fill(hint, snapshotHint(choices.cameras.filter(filters.concerns))).hidden = !hint.hasChildNodes();
    showBlindNow();
    query = filters.query();
    download.href = `v1/events.csv?${queryWith({ time_zone: Intl.DateTimeFormat().resolvedOptions().timeZone ?? "" })}`;
  }

  /** @param {AbortSignal} ended */
  async function follow(ended) {
    if (paused || !page) return;
    try {
      const address = `v1/events?${queryWith({ limit: String(pageSize), after: page.newest })}`;
      /** @type {Page} */
      const fresh = await call(address, { signal: AbortSignal.any([ended, AbortSignal.timeout(patienceMs)]) });
      if (paused || ended.aborted) return;
      const all = [...fresh.events, ...page.events];
      const events = all.slice(0, pageSize);
      const more = fresh.older || page.older || all.length > pageSize;
      [page, behind] = [{ ...fresh, events, older: more ? events[events.length - 1].cursor : null }, false];
    } catch (error) {
      if (ended.aborted) return;
      if (error.status === 410) return turnTo([]);
      behind = true;
    }
    render();
  }

  function togglePause() {
    paused = !paused;
    setText(pause, paused ? "Resume" : "Pause");
    if (page) render();
  }

  function render() {
    const last = page !== null && page.older === null;
    const events = [...(page?.events ?? []), ...(last ? blindAtStart : [])];
    const unbroken = !["rule", "kind", "from", "to"].some((key) => query.has(key));
    table.show(events, unbroken);
    const nothing = page?.kept_since ? "No stored event matches these filters." : "No events yet. They appear here as they happen.";
    fill(outcome, events.length === 0 && placeholder(nothing));
    setText(ending, last && page.kept_since ? `End of the list. The store goes back to ${localTime(page.kept_since)}.` : "");
    showState();
    pause.hidden = trail.length > 0;
    newest.disabled = newer.disabled = trail.length === 0;
    older.disabled = !page?.older;
  }

  function showState() {
    const lost = page !== null && trail.length === 0 && !paused && (behind || report === null);
    setText(state, !page ? "" : trail.length > 0 ? `Page ${trail.length + 1}` : paused ? "Paused" : lost ? "Not following: no answer" : "Following new events");
    state.className = lost ? "badge bad" : "faint";
  }

  function showBlindNow() {
    // The status also has the cameras and shapes that were added since this view was opened.
    const blind = (report?.cameras ?? []).filter(({ name, quality, zones, lines, rules }) =>
      quality !== "good" && filters.concerns({ name, rules: [zones, lines, rules].flatMap((part) => Object.keys(part ?? {})) }));
    const alarm = report?.store.alarm;
    setText(blindNow, [
      blind.length > 0 && `Blind now, so nothing is counted: ${some(blind.map((camera) => `${camera.name} (${words(camera.reason)})`))}.`,
      alarm && `The store's alarm is "${words(alarm)}", so events may be missing from this list.`,
    ].filter(Boolean).join("\n"));
    blindNow.hidden = blindNow.textContent === "";
  }

  const pager = el("div", { class: "pager" }, ending, el("div", { class: "actions" }, newest, newer, older));
  fill(root, heading("Events", state, pause, download), el("div", { class: "stack" }, filters.element, blindNow, hint, list, pager));
  onStatus(signal, (latest) => {
    report = latest;
    showState();
    showBlindNow();
  });
  await turnTo([]);
}

/** @type {(names: string[]) => string} */
const some = (names) => (names.length > 5 ? `${names.slice(0, 4).join(", ")} and ${names.length - 4} more` : names.join(", "));

/** @param {Camera[]} cameras */
function snapshotHint(cameras) {
  const off = cameras.filter((camera) => camera.snapshot_kinds.length === 0).map((camera) => camera.name);
  return off.length > 0 && notice("",
    `Snapshots are off for ${some(off)}. To keep them, give the camera `, el("code", {}, "evidence: true"),
    " in the config, or put that under ", el("code", {}, "camera_defaults"), ", and run ", el("code", {}, "gantry reload"), ".");
}
