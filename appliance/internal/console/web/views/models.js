// The models that the box serves, and a place to try one.
import { call, poll } from "../lib/api.js";
import { el, fill, heading, notice } from "../lib/dom.js";
import { modelTable } from "./models_table.js";
import { tryPanel } from "./models_try.js";

/** @typedef {{name: string, version?: string, state?: string, reason?: string}} Entry a line of the repository's index */
/** @typedef {{model: string, version: number, state: string, reason?: string}} Canary a version that is held back */
/** @typedef {Entry & {config?: any, canary?: Canary}} Version config is there while it is ready */
/** @typedef {{name: string, classifier: boolean}} PictureModel name is as /v1/detect takes it */

const intervalMs = 2000;
// Figures older than this must not look current.
const validForMs = 5000;
// How `gantry model add` names the models around a network.
const familySuffixes = ["_pipeline", "_decode", "_letterbox", "_nms", "_preprocess", "_classify"];

/** @type {(entry: Version, signal: AbortSignal) => Promise<Version>} */
async function withConfig(entry, signal) {
  if (entry.state !== "READY") return entry;
  return { ...entry, config: await call(`v2/models/${encodeURIComponent(entry.name)}/versions/${entry.version}/config`, { signal }) };
}

/**
 * The index has a canary as ready, and lacks a version that is only held back.
 * @type {(index: Entry[], canaries: Canary[]) => Version[]}
 */
function withCanaries(index, canaries) {
  /** @type {Version[]} */
  let versions = index;
  for (const { model, version, state, reason } of canaries.filter(({ state }) => state !== "promoted")) {
    const canary = { model, version, state, reason };
    /** @type {(entry: Entry) => boolean} */
    const isPart = (entry) => entry.version === String(version) && [model, ...familySuffixes.map((suffix) => model + suffix)].includes(entry.name);
    versions = state === "running"
      ? versions.map((entry) => (isPart(entry) ? { ...entry, canary } : entry))
      : [...versions.filter((entry) => !isPart(entry)), { name: model, version: String(version), canary }];
  }
  return versions;
}

/** @type {(versions: Version[]) => PictureModel[]} */
function pictureModels(versions) {
  /** @type {(name: string) => boolean} */
  const decodes = (name) => versions.some((step) => step.name === name && step.config?.parameters?.step?.string_value.trim() === "decode");
  const found = versions.flatMap(({ name, version, config, canary }) => {
    const outputs = new Set(config?.output.map((output) => output.name));
    const detector = ["boxes", "scores", "class_ids"].every((output) => outputs.has(output));
    const classifier = !detector && ["label", "confidence", "class_id"].every((output) => outputs.has(output));
    if (!(detector || classifier) || !config.ensemble_scheduling?.step.some((step) => decodes(step.model_name))) return [];
    const newest = !canary && !versions.some((other) => other.name === name && other.config && !other.canary && Number(other.version) > Number(version));
    return [{ name: name.replace(/_pipeline$/, "") + (newest ? "" : `:${version}`), classifier }];
  });
  return found.sort((a, b) => Number(a.classifier) - Number(b.classifier) || a.name.localeCompare(b.name));
}

/**
 * @param {HTMLElement} root
 * @param {import("../app.js").Visit} visit
 */
export function show(root, { signal, session }) {
  const table = modelTable();
  const trial = tryPanel(signal, session.login);
  const trouble = el("div", { hidden: true });
  let shownIndex = "";
  fill(root, heading("Models"), el("div", { class: "stack" }, trouble, table.element, trial.element));

  /** @param {AbortSignal} signal */
  async function refresh(signal) {
    const [entries, statistics, engines, canaries] = await Promise.all([
      call("v2/repository/index", { json: {}, signal }), call("v2/models/stats", { signal }), call("v1/console/engines", { signal }),
      call("v2/canaries", { signal }),
    ]);
    const index = withCanaries(entries, canaries);
    if (JSON.stringify(index) !== shownIndex) {
      const versions = await Promise.all(index.map((entry) => withConfig(entry, signal)));
      table.list(versions);
      trial.offer(pictureModels(versions));
      shownIndex = JSON.stringify(index);
    }
    table.update(statistics.model_stats, engines);
  }

  poll(intervalMs, signal, async () => {
    try {
      await refresh(AbortSignal.timeout(validForMs));
      trouble.hidden = true;
    } catch (error) {
      const text = `The models cannot be listed: ${error.name === "TimeoutError" ? "the box does not answer." : error.message}`;
      if (trouble.textContent !== text) fill(trouble, notice(error.status === 503 ? "warn" : "bad", text));
      trouble.hidden = false;
      table.expire();
      shownIndex = "";
    }
  });
}
