// The filters of the events view. They are kept in the address, as #/events/CAMERA/OTHERS, so that a link holds them.
import { el, field, fill } from "../lib/dom.js";
import { link } from "../lib/format.js";
import { kindName } from "./events-table.js";

/** @typedef {import("./events.js").Camera} Camera */

/** @type {[string, string][]} the value is a number of hours, where it is a number */
const periods = [["", "Any time"], ["1", "Last hour"], ["8", "Last 8 hours"], ["24", "Last 24 hours"], ["168", "Last 7 days"], ["between", "Between…"]];
const hourMs = 3600e3;

/**
 * @param {HTMLSelectElement} select
 * @param {[string, string][]} options values and their texts
 * @param {string} chosen is offered too if it is not among them, as stored events can outlive their camera or rule
 */
function offer(select, options, chosen) {
  const all = options.some(([value]) => value === chosen) ? options : [...options, [chosen, chosen]];
  fill(select, all.map(([value, text]) => el("option", { value }, text))).value = chosen;
  return select;
}

/**
 * @param {{cameras: Camera[], kinds: string[], time: string}} choices
 * @param {string[]} args
 * @param {() => void} onChange
 */
export function filterForm({ cameras, kinds, time }, [firstCamera = "", others = ""], onChange) {
  // Events are stamped by the box's clock, which on a site with no time server differs from this one.
  const boxAheadMs = Date.parse(time) - Date.now();
  const saved = new URLSearchParams(others);
  const named = cameras.map(({ name, title }) => [name, title ? `${name} · ${title}` : name]);
  const camera = offer(el("select", { name: "camera" }), [["", "All cameras"], ...named], firstCamera);
  const rule = el("select", { name: "rule" });
  const kind = offer(el("select", { name: "kind" }), [["", "All kinds"], ...kinds.map((k) => [k, kindName(k)])], saved.get("kind") ?? "");
  const period = offer(el("select", { name: "period" }), periods, periods.find(([value]) => value === saved.get("period"))?.[0] ?? "");
  const [from, to] = ["from", "to"].map((name) => el("input", { name, type: "datetime-local", max: "9999-12-31T23:59", value: saved.get(name) }));
  const spells = el("input", { name: "blind_spells", type: "checkbox", checked: !saved.has("no_spells") });
  const between = [field("From", from), field("Until", to)];

  /** @type {(candidate: {name: string}) => boolean} */
  const isChosen = ({ name }) => camera.value === "" || camera.value === name;
  const ruleNames = () => [...new Set(cameras.filter(isChosen).flatMap(({ rules }) => rules))].sort();

  /** @param {string} chosen */
  function arrange(chosen) {
    offer(rule, [["", "All"], ...ruleNames().map((name) => [name, name])], chosen);
    for (const part of between) part.hidden = period.value !== "between";
  }

  /** @param {globalThis.Event} event */
  function changed(event) {
    arrange(event.target === camera && !ruleNames().includes(rule.value) ? "" : rule.value);
    const kept = [rule, kind, period, from, to].filter(({ value }) => value).map(({ name, value }) => [name, value]);
    history.replaceState(null, "", link("events", camera.value, String(new URLSearchParams(spells.checked ? kept : [...kept, ["no_spells", ""]]))));
    onChange();
  }

  /** Throws if the times make no sense. */
  function query() {
    const hours = Number(period.value);
    let [start, end] = period.value === "between" ? [from, to].map(({ value }) => (value ? new Date(value) : null)) : [null, null];
    if (hours > 0) start = new Date(Date.now() + boxAheadMs - hours * hourMs);
    const reversed = start !== null && end !== null && start >= end;
    to.ariaInvalid = String(reversed);
    if (reversed) throw new Error('"Until" must be later than "From".');
    const all = { camera: camera.value, rule: rule.value, kind: kind.value, from: start?.toISOString(), to: end?.toISOString(), blind_spells: spells.checked && "true" };
    return new URLSearchParams(Object.entries(all).filter(([, value]) => value));
  }

  arrange(saved.get("rule") ?? "");
  const element = el("form", { class: "panel filters", "aria-label": "Filters", onchange: changed, onsubmit: (event) => event.preventDefault() },
    field("Camera", camera), field("Zone, line or rule", rule), field("Kind", kind), field("Time", period), between,
    el("label", { class: "filter-check" }, spells, "Always show blind spells and gaps"));

  /** @type {(candidate: {name: string, rules: string[]}) => boolean} */
  const concerns = (candidate) => isChosen(candidate) && (rule.value === "" || candidate.rules.includes(rule.value));
  return { element, query, concerns };
}
