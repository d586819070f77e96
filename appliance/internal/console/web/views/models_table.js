// Each version's state and statistics, with an ensemble's steps under it.
import { el, fill, placeholder, setText } from "../lib/dom.js";
import { engineName, localTime, number, unknown } from "../lib/format.js";

/** @typedef {import("./models.js").Version} Version */

const none = "–";

/** @type {(time: {count: number, ns: number}) => string} */
const meanMs = ({ count, ns }) => (count ? number(ns / count / 1e6, 2) : none);

/** @type {[string, (statistics: any) => string][]} */
const figures = [
  ["Requests", (s) => number(s.inference_stats.success.count)],
  ["Failed", (s) => number(s.inference_stats.fail.count)],
  ["Queue ms", (s) => meanMs(s.inference_stats.queue)],
  ["Compute ms", (s) => meanMs(s.inference_stats.compute_infer)],
  ["Batch", (s) => (s.execution_count ? number(s.inference_count / s.execution_count, 1) : none)],
  ["Last used", (s) => (s.last_inference ? lastUsed(s.last_inference) : none)],
];

/** Today's date is left out. @type {(ms: number) => string} */
const lastUsed = (ms) => localTime(new Date(ms).toISOString()).replace(`${new Date().toLocaleDateString("sv-SE")} `, "");

/** What runs a model that is no network. @type {(config: any) => string} */
function kindOf(config) {
  if (config?.ensemble_scheduling) return "ensemble";
  return config?.backend === "gantry" ? "built in" : config?.backend || none;
}

/** @type {(version: Version) => boolean} */
const failed = ({ state, reason }) => state === "UNAVAILABLE" && reason !== "unloaded";

const canaryWords = new Map([["held", "held back"], ["loading", "canary loading"], ["running", "canary"], ["rolled_back", "rolled back"]]);

/** @type {(version: Version) => HTMLElement} */
function stateOf(version) {
  if (version.canary) return el("span", { class: version.canary.state === "held" ? "faint" : "badge warn" }, canaryWords.get(version.canary.state));
  if (failed(version)) return el("span", { class: "badge bad" }, "failed");
  const word = version.state === "UNAVAILABLE" ? "unloaded" : version.state?.toLowerCase();
  return el("span", { class: word === "ready" ? "" : "faint" }, word ?? "not loaded");
}

/**
 * Failures come first, and then what is served. A step of several ensembles is shown under each.
 * @type {(versions: Version[]) => Version[][]}
 */
function grouped(versions) {
  /** @type {(step: {model_name: string, model_version: number}) => Version[]} */
  const serving = ({ model_name, model_version }) =>
    versions.filter(({ name, version, config, canary }) => config && name === model_name && (model_version < 0 ? !canary : Number(version) === model_version))
      .sort((a, b) => Number(b.version) - Number(a.version)).slice(0, 1);
  const groups = versions.map((version) => [version, ...new Set((version.config?.ensemble_scheduling?.step ?? []).flatMap(serving))]);
  const steps = new Set(groups.flatMap((group) => group.slice(1)));
  /** @type {(group: Version[]) => number} */
  const rank = (group) => (failed(group[0]) ? 0 : group.length > 1 ? 1 : group[0].config ? 2 : 3);
  return groups.filter((group) => group.length > 1 || !steps.has(group[0])).sort((a, b) => rank(a) - rank(b));
}

export function modelTable() {
  const element = el("section", { class: "panel", id: "models" }, placeholder("Loading…"));
  /** @type {{version: Version, state: HTMLElement, engine: HTMLElement, cells: HTMLElement[]}[]} */
  let rows = [];

  /** @type {(version: Version, place: number) => HTMLElement[]} */
  function rowsOf(version, place) {
    const row = { version, state: el("td", {}, stateOf(version)), engine: el("td"), cells: figures.map(() => el("td", { class: "number" })) };
    rows.push(row);
    const name = el("th", { scope: "row" }, place > 0 && el("span", { class: "unseen" }, "step "), version.name);
    const line = el("tr", { class: place > 0 ? "models-step" : "models-head", "data-model": version.name },
      name, el("td", { class: "number" }, version.version ?? none), row.state, row.engine, row.cells);
    const reason = failed(version) ? version.reason : version.canary?.reason;
    return reason ? [line, el("tr", {}, el("td", { class: "models-reason", colspan: line.childElementCount }, reason))] : [line];
  }

  return {
    element,

    /** @param {Version[]} versions */
    list(versions) {
      rows = [];
      if (versions.length === 0) {
        fill(element, placeholder("This box has no models. Add one with ", el("code", {}, "gantry model add"), "."));
        return;
      }
      /** @type {(title: string, style?: string) => HTMLElement} */
      const column = (title, style) => el("th", { scope: "col", class: style }, title);
      const head = el("tr", {}, column("Model"), column("Version", "number"), column("State"), column("Engine"), figures.map(([title]) => column(title, "number")));
      fill(element,
        el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), grouped(versions).map((group) => el("tbody", {}, group.flatMap(rowsOf))))),
        el("p", { class: "faint models-note" }, "Counts and means are since each version was loaded, for cameras and API calls together."));
    },

    /** @type {(statistics: any[], engines: {model: string, version: string, engine: string, precision: string}[]) => void} */
    update(statistics, engines) {
      for (const { version: { name, version, config }, engine, cells } of rows) {
        const own = config && statistics.find((s) => s.name === name && s.version === version);
        const runs = config && engines.find((e) => e.model === name && e.version === version);
        setText(engine, runs ? `${engineName(runs.engine)} · ${runs.precision}` : kindOf(config));
        figures.forEach(([, figure], i) => setText(cells[i], own ? figure(own) : none));
      }
    },

    expire() {
      if (rows.length === 0) fill(element, placeholder("Waiting for the box…"));
      for (const { state, cells } of rows) for (const cell of [state, ...cells]) setText(cell, unknown);
    },
  };
}
