// A new camera's title, name and model. The name follows the title until it is typed in.
import { el } from "../lib/dom.js";

const maxNameBytes = 128;
const longestSuggestion = 40;

/** @type {(title: string, taken: Set<string>) => string} */
function nameFor(title, taken) {
  const plain = title.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[^a-z0-9]+/g, "-");
  const stem = plain.slice(0, longestSuggestion).replace(/^-|-$/g, "");
  for (let n = 1; ; n++) {
    const name = stem && n === 1 ? stem : `${stem || "camera"}-${n}`;
    if (!taken.has(name)) return name;
  }
}

/** The box checks a name again. @type {(name: string, taken: Set<string>) => string} */
function faultOf(name, taken) {
  if (!name) return "Give the camera a name.";
  if (taken.has(name)) return "Another camera has this name.";
  if (/[/+#]/.test(name)) return "A name cannot hold /, + or #, which have a meaning in MQTT topics.";
  return new TextEncoder().encode(name).length > maxNameBytes ? `A name has at most ${maxNameBytes} bytes.` : "";
}

/** @param {import("./add.js").Site} site */
export function naming(site) {
  const title = el("input", { name: "title", autocomplete: "off" });
  const name = el("input", { name: "name", autocomplete: "off", autocapitalize: "none", spellcheck: "false" });
  /** @type {(model: string) => number} */
  const uses = (model) => site.cameras.filter((camera) => camera.models.some((used) => used.split(":")[0] === model)).length;
  const mostUsedFirst = Object.keys(site.models).sort((a, b) => uses(b) - uses(a));
  const model = el("select", { name: "model" }, mostUsedFirst.map((value) => el("option", { value }, value)));
  let [titleTyped, nameTyped] = [false, false];

  function check() {
    const taken = new Set(site.cameras.map((camera) => camera.name));
    if (!nameTyped) name.value = nameFor(title.value, taken);
    const fault = faultOf(name.value.trim(), taken);
    name.setCustomValidity(fault);
    name.ariaInvalid = String(fault !== "");
  }

  title.addEventListener("input", () => {
    titleTyped = title.value !== "";
    check();
  });
  name.addEventListener("input", () => {
    nameTyped = true;
    check();
  });
  check();
  return {
    title, name, model, check,
    values: () => ({ title: title.value.trim(), name: name.value.trim(), model: model.value }),
    /** @param {string} found the camera's own title */
    suggest(found) {
      if (!titleTyped) title.value = found;
      check();
    },
  };
}
