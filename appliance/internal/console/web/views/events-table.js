// Events as rows. A row is made once, so that its picture and the keyboard's focus outlast new arrivals.
import { el, setText } from "../lib/dom.js";
import { duration, localTime, number, words } from "../lib/format.js";
import { snapshotCell } from "./events-evidence.js";

/** @typedef {{id: string, cursor: string, time: string, camera: string, kind: string, seq: number, epoch: string} & Record<string, any>} Event */

/** @type {(kind: string) => string} */
export const kindName = (kind) => kind.charAt(0).toUpperCase() + words(kind.slice(1));

/** @type {(event: Event) => boolean} */
const isBlind = (event) => event.kind === "quality_changed" && event.quality !== "good";

/** @type {(event: Event) => string} */
function title(event) {
  if (event.kind === "quality_changed") return isBlind(event) ? "Blind" : "Seeing";
  return event.kind === "line_crossed" ? `Crossed ${event.direction}` : kindName(event.kind);
}

/**
 * @param {Event} event
 * @param {Event} [next] the same camera's next change of quality, if it is on the page
 */
function details(event, next) {
  const lasted = next ? (Date.parse(next.time) - Date.parse(event.time)) / 1000 : -1;
  const parts = [
    event.label && [event.label, event.track && `track ${event.track}`].filter(Boolean).join(", "),
    event.total && `total ${number(event.total)}`,
    event.dwell_s && `stayed ${duration(event.dwell_s)}`,
    event.rule && event.zone && `in ${event.zone}`,
    isBlind(event) && `${event.unclean ? "crash or power cut" : words(event.reason)}${lasted >= 0 ? ` for ${duration(lasted)}` : ""}: nothing counted`,
    event.quality === "good" && `was ${words(event.previous_reason)}`,
    event.skipped && `${number(event.skipped)} quicker changes not listed`,
    event.cleared && `by ${event.by}, at ${number(event.cleared.in)} in and ${number(event.cleared.out)} out`,
    event.kind === "gap" && `${number(event.count)} events never reached ${event.reader}: seq ${event.from} to ${event.to}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {import("./events.js").Camera[]} cameras
 * @param {AbortSignal} signal
 */
export function eventTable(cameras, signal) {
  const body = el("tbody");
  const columns = ["Time", "Camera", "Event", "Zone, line or rule", "Details", "Snapshot"];
  const element = el("table", { "aria-label": "Events" }, el("thead", {}, el("tr", {}, columns.map((name) => el("th", { scope: "col" }, name)))), body);
  /** @type {Map<string, HTMLTableRowElement>} */
  let rows = new Map();

  /** @param {Event} event */
  function makeRow(event) {
    const camera = cameras.find(({ name }) => name === event.camera);
    const level = event.kind === "gap" ? "bad" : isBlind(event) ? "warn" : "";
    const place = event.rule ?? event.line ?? event.zone ?? "";
    const caption = [localTime(event.time), event.camera, title(event), place].filter(Boolean).join(" · ");
    return el("tr", { class: level, "data-kind": event.kind },
      el("td", {}, el("time", { datetime: event.time, title: event.time }, localTime(event.time))),
      el("td", { title: camera?.title }, event.camera),
      el("td", {}, el("span", { class: level && `badge ${level}` }, title(event))),
      el("td", {}, place),
      el("td", { "data-part": "details" }),
      el("td", {}, snapshotCell(event, camera, caption, signal)));
  }

  /** @type {(camera: string, missing: number) => HTMLTableRowElement} */
  const makeHole = (camera, missing) => el("tr", { class: "bad" },
    el("td", { colspan: columns.length }, `${number(missing)} of the events of ${camera} are missing here: the store could not keep them.`));

  /**
   * @param {Event[]} events
   * @param {boolean} unbroken no filter has taken any out from between a camera's events
   */
  function show(events, unbroken) {
    const earlier = rows;
    rows = new Map();
    /** @type {Map<string, Event>[]} by camera */
    const [nextQuality, nextEvent] = [new Map(), new Map()];
    for (const event of events) {
      const next = nextEvent.get(event.camera);
      const missing = unbroken && next?.epoch === event.epoch ? next.seq - event.seq - 1 : 0;
      if (missing > 0) rows.set(`after ${event.id}`, earlier.get(`after ${event.id}`) ?? makeHole(event.camera, missing));
      const row = earlier.get(event.id) ?? makeRow(event);
      rows.set(event.id, row);
      setText(row.cells[4], details(event, nextQuality.get(event.camera)));
      nextEvent.set(event.camera, event);
      if (event.kind === "quality_changed") nextQuality.set(event.camera, event);
    }
    for (const [id, row] of earlier) if (!rows.has(id)) row.remove();
    [...rows.values()].forEach((row, i) => body.rows[i] === row || body.insertBefore(row, body.rows[i] ?? null));
    element.hidden = rows.size === 0;
  }

  return { element, show };
}
