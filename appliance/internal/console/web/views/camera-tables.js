// A camera's values, as its tags have them.
import { el, setText } from "../lib/dom.js";
import { duration, number, unknown } from "../lib/format.js";
import { keepList } from "../lib/redraw.js";

/** @typedef {string | {text: string, level: string}} Cell */
/** @typedef {{element: HTMLElement, update: (rows: Cell[][], none: string) => void}} Table none stands in for no rows */

// Of a camera with more labels than this, only those that have been seen are listed.
const mostLabels = 8;

/** @type {(cell: Cell) => HTMLElement | string} */
const content = (cell) => (typeof cell === "string" ? cell : el("span", { class: `badge ${cell.level}` }, cell.text));

/** @type {(title: string, ...columns: string[]) => Table} */
function table(title, ...columns) {
  const [body, note] = [el("tbody"), el("p", { class: "faint" })];
  const head = el("thead", {}, el("tr", {},
    el("th", { scope: "col" }, el("h2", {}, title)), columns.map((name) => el("th", { scope: "col", class: "number" }, name))));
  const showRows = keepList(body, (/** @type {Cell[]} */ [name, ...values]) =>
    el("tr", {}, el("th", { scope: "row" }, content(name)), values.map((value) => el("td", { class: "number" }, content(value)))));
  return {
    element: el("section", { class: "panel", "data-table": title.toLowerCase() }, el("table", {}, head, body), note),
    update(rows, none) {
      showRows(rows);
      note.hidden = rows.length > 0;
      setText(note, note.hidden ? "" : none);
    },
  };
}

/** @type {(value: boolean | null | undefined, whenTrue: Cell) => Cell} */
const flag = (value, whenTrue) => (value == null ? unknown : value ? whenTrue : "Clear");

/** @returns {{element: HTMLElement, update: (camera: any | null, settings: any | undefined) => void}} */
export function cameraTables() {
  const counts = table("Counts", "In view");
  const zones = table("Zones", "Count", "State");
  const lines = table("Lines", "In", "Out");
  const rules = table("Rules", "State");
  const source = table("Camera", "");
  const address = source.element.appendChild(el("code", { class: "camera-address faint" }));
  /** @type {Set<string>} kept, so that rows do not come and go */
  const seen = new Set();
  /** @type {any} the last status, whose names outlast a loss of contact */
  let known = {};

  /** @type {(camera: any | null, settings: any | undefined) => void} */
  function update(camera, settings) {
    known = camera ?? known;
    /** @type {(part: string) => [string, any][]} */
    const each = (part) => Object.keys(known[part] ?? {}).map((name) => [name, camera?.[part][name]]);
    const none = camera ? "None set up." : unknown;

    const found = camera?.counts ? new Map(Object.entries(camera.counts)) : null;
    for (const label of seen) if (found && !found.has(label)) seen.delete(label);
    for (const [label, count] of found ?? []) if (count > 0 || found?.size <= mostLabels) seen.add(label);
    counts.update([...seen].sort().map((label) => [label, number(found?.get(label))]), found ? "Nothing detected." : "Not known.");

    zones.update(each("zones").map(([name, zone]) => [name, number(zone?.count), flag(zone?.occupied, { text: "Occupied", level: "" })]), none);
    lines.update(each("lines").flatMap(([name, line]) => {
      const since = line?.since_reset;
      const wasReset = since && (since.in !== line.in || since.out !== line.out);
      const total = [name, number(line?.in), number(line?.out)];
      return wasReset ? [total, [`${name}, since reset`, number(since.in), number(since.out)]] : [total];
    }), none);
    rules.update(each("rules").map(([name, raised]) => [name, flag(raised, { text: "Raised", level: "warn" })]), none);
    source.update([
      ["Received", `${number(camera?.received_fps, 1)} fps`],
      ["Analysed", `${number(camera?.analysed_fps, 1)} fps`],
      ["Result age", duration(camera?.result_age_s)],
      ["Total blind time", duration(camera?.blind_seconds)],
      ["Name", known.name ?? unknown],
      ["Model", settings?.models.join(", ") ?? unknown],
    ], "");
    setText(address, settings?.address ?? "");
  }
  return { element: el("div", { class: "camera-tables" }, [counts, zones, lines, rules, source].map(({ element }) => element)), update };
}
