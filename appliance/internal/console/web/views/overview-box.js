// The box itself on the overview: a strip of facts, and a notice for each thing that needs a person.
import { el, notice } from "../lib/dom.js";
import { bytes, duration, engineName, localTime, number, unknown, words } from "../lib/format.js";
import { keepList } from "../lib/redraw.js";

/** @typedef {import("../lib/health.js").Level} Level */
/** @typedef {{name: string, value: string, note?: string, level?: Level}} Fact */
/** @typedef {{level: Level, title: string, lines: string[]}} Notice */

const alarms = new Map([
  ["disk_full", ["The disk is full.", "Events and totals may not survive a restart. Make room on the disk of state_dir."]],
  ["write_failed", ["The store cannot be written.", "Events and totals may not survive a restart. Check the disk of state_dir."]],
  ["damaged", ["The store was found damaged, and a new one was started.", "Stored events may be lost, and totals may have begun again from 0. The log has more."]],
]);

/** Models may differ, and then each is a list with commas. @type {(engine: string | null, precision: string | null) => string} */
const engineText = (engine, precision) =>
  engine === null ? unknown : engine === "none" ? "No model runs" : `${engineName(engine)} · ${precision}`.replaceAll(",", ", ");

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {(cameras: any[]) => Fact} */
function camerasFact(cameras) {
  if (cameras.length === 0) return { name: "Cameras", value: "None" };
  const states = cameras.map(({ quality, reason }) => (reason === "starting" ? reason : quality));
  /** @type {(state: string) => number} */
  const count = (state) => states.filter((each) => each === state).length;
  return {
    name: "Cameras",
    value: `${count("good")} of ${cameras.length} good`,
    note: ["bad", "stale", "starting"].filter(count).map((state) => `${count(state)} ${state}`).join(", "),
    level: count("bad") ? "bad" : count("stale") ? "warn" : "",
  };
}

/** @type {(report: any) => Fact[]} */
function gpuFacts({ gpus, engine, gpu_temperature_c: heat }) {
  // A card that runs a model is there, even if its driver gives no readings.
  if (gpus.length === 0) return [{ name: "GPU", value: engine === "cpu" || engine === "none" ? "None found" : unknown }];
  // With several cards the temperature is the hottest's, and the status does not say which that is.
  const temperature = heat == null ? unknown : `${number(heat)} °C`;
  const cards = gpus.map((/** @type {any} */ gpu, /** @type {number} */ i) => ({
    name: gpus.length > 1 ? `GPU ${i}` : "GPU",
    value: `${number(gpu.load_percent)}% load${gpus.length === 1 && heat != null ? ` · ${temperature}` : ""}`,
    note: `${bytes(gpu.memory_used_bytes)} of ${bytes(gpu.memory_total_bytes)}`,
  }));
  return gpus.length > 1 ? [...cards, { name: "Hottest GPU", value: temperature }] : cards;
}

/** @type {(report: any) => Fact[]} */
function brokerFacts({ mqtt, sparkplug }) {
  const outputs = Object.entries({ MQTT: mqtt, Sparkplug: sparkplug }).filter(([, broker]) => broker);
  if (outputs.length === 0) return [{ name: "Broker", value: "Not set up" }];
  return outputs.map(([name, { connected }]) => ({ name: `${name} broker`, value: connected ? "Connected" : "Not connected", level: connected ? "" : "bad" }));
}

/** @type {(report: any | null) => Fact[]} */
function facts(report) {
  if (!report) return ["Cameras", "Engine", "GPU", "Broker", "Backlog", "Running for"].map((name) => ({ name, value: unknown }));
  const { engine, precision, store, cpu_fallback: fellBack } = report;
  const adrift = report.clock_synchronised === false;
  return [
    camerasFact(report.cameras),
    { name: "Engine", value: engineText(engine, precision), note: fellBack ? "Fallen back" : "", level: fellBack ? "warn" : "" },
    ...gpuFacts(report),
    ...brokerFacts(report),
    { name: "Backlog", value: `${counted(store.backlog, "event")} unsent`, note: `${bytes(report.disk_free_bytes)} of disk free`, level: store.alarm ? "bad" : "" },
    { name: "Running for", value: duration(report.uptime_s), note: adrift ? "Clock not synchronised" : `Version ${report.version}` },
  ];
}

/** @type {(report: any) => Notice[]} */
function notices({ ready, store, last_reload: reload, cpu_fallback: fellBack, passed_over: passedOver }) {
  /** @type {Notice[]} */
  const all = [];
  if (store.alarm) {
    const [title, ...lines] = alarms.get(store.alarm) ?? [`The store has an alarm: ${words(store.alarm)}.`];
    all.push({ level: "bad", title, lines });
  }
  if (reload?.error) all.push({ level: "bad", title: `The reload at ${localTime(reload.time)} failed, so the settings from before it still run.`, lines: [reload.error] });
  const refused = reload?.refused_models?.filter((/** @type {string} */ why) => !reload.error.includes(why)) ?? [];
  if (refused.length > 0) all.push({ level: "warn", title: "A model's new version was refused, so its old one still runs.", lines: refused });
  const unserved = passedOver.filter((/** @type {any} */ { engine }) => engine === "remote");
  if (unserved.length > 0) {
    const lines = unserved.map((/** @type {any} */ { model, reason }) => `${model}: ${reason}`);
    all.push({ level: "warn", title: "A model's servers do not answer. It runs on this box if it has a fallback.", lines });
  }
  const refusedHere = passedOver.filter((/** @type {any} */ { engine }) => engine !== "remote");
  if (fellBack && refusedHere.length > 0) {
    // CUDA is the last resort before the CPU, so its reasons are the ones that matter.
    const lastResorts = passedOver.filter((/** @type {any} */ { engine }) => engine === "cuda");
    const lines = (lastResorts.length > 0 ? lastResorts : refusedHere).map((/** @type {any} */ { model, engine, reason }) => `${model} is not on ${engineName(engine)}: ${reason}`);
    lines.push("Run gantry doctor to see what to mend. If this box is meant to use its CPU, set models.engine to cpu.");
    all.push({ level: "warn", title: "Detection has fallen back to the CPU, which is much slower than a GPU.", lines });
  }
  if (!ready) all.push({ level: "", title: "Gantry is starting or stopping.", lines: ["Nothing is counted until its models have loaded, which can take minutes the first time."] });
  return all;
}

/** @returns {{facts: HTMLElement, notices: HTMLElement, update: (report: any | null) => void}} */
export function boxSummary() {
  const [strip, list] = [el("dl", { class: "box-facts" }), el("div", { class: "stack box-notices" })];
  const showFacts = keepList(strip, (/** @type {Fact} */ { name, value, note, level }) =>
    el("div", { "data-level": level }, el("dt", {}, name), el("dd", {}, value), el("dd", { class: "faint" }, note)));
  const showNotices = keepList(list, (/** @type {Notice} */ { level, title, lines }) =>
    notice(level, el("strong", {}, title), el("span", {}, lines.join("\n"))));

  /** @param {any | null} report */
  function update(report) {
    showFacts(facts(report));
    showNotices(report ? notices(report) : []);
  }
  return { facts: strip, notices: list, update };
}
