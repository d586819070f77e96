// Tags as a table for each topic, or for each camera's registers. While the rows stay the same, only values change.
import { copyButton, el, fill } from "../lib/dom.js";
import { unknown } from "../lib/format.js";

/**
 * @typedef {object} Tag
 * @property {string} protocol
 * @property {string} camera is "" for the box
 * @property {string} path
 * @property {string} topic
 * @property {string} field
 * @property {number} address
 * @property {number} reference
 * @property {string} type
 * @property {string} description
 * @property {string} value
 * @property {string} state
 */

/** @type {Record<string, string>} */
export const protocolNames = { mqtt: "MQTT", sparkplug: "Sparkplug", modbus: "Modbus" };

/** @type {Record<string, [string, string]>} the class and the text that follow a value that is not current */
const remarks = {
  unknown: ["badge warn", "unknown"],
  stale: ["badge warn", "stale"],
  offline: ["badge warn", "not published"],
  lost: ["faint", "not current"],
  absent: ["faint", "not in the last message"],
  unsent: ["faint", "nothing sent yet"],
  input: ["faint", "sent by you"],
};

/** @type {(label: string, text: string | number) => HTMLElement} */
const copyable = (label, text) => el("span", { class: "copyable" }, copyButton(`${label} ${text}`, () => String(text)), el("code", {}, text));

/** @param {Tag} tag @param {HTMLElement} body */
function makeGroup({ protocol, topic, camera }, body) {
  const isModbus = protocol === "modbus";
  const names = isModbus ? ["Name", "Address", "Reference"] : [protocol === "mqtt" ? "JSON field" : "Metric"];
  const place = isModbus ? el("span", {}, camera ? `Registers of ${camera}` : "Registers of the box") : copyable("topic", topic);
  return el("section", { class: "panel tag-group", "data-protocol": protocol },
    el("header", {}, el("span", { class: "badge" }, protocolNames[protocol]), place),
    el("table", {}, el("thead", {}, el("tr", {},
      [...names, "Value", "Type", "Description"].map((name) => el("th", { scope: "col", "data-column": name }, name)))), body));
}

/** @param {Tag} tag @param {HTMLElement} value */
function makeRow(tag, value) {
  const names = tag.protocol === "modbus"
    ? [el("code", {}, tag.path), copyable("address", tag.address), copyable("reference", tag.reference)]
    : [copyable("name", tag.field)];
  return el("tr", { "data-path": tag.path },
    el("th", { scope: "row" }, names[0]), names.slice(1).map((name) => el("td", {}, name)),
    value, el("td", { class: "faint" }, tag.type), el("td", { class: "faint" }, tag.description));
}

/** @type {(cell: HTMLElement, value: string, state: string) => void} */
function showValue(cell, value, state) {
  if (cell.dataset.state === state && cell.title === value) return;
  [cell.dataset.state, cell.title] = [state, value];
  const remark = remarks[state];
  fill(cell, el("div", {}, value !== "" && el("code", {}, value), remark && el("span", { class: remark[0] }, remark[1])));
}

export function tagTables() {
  const element = el("div", { class: "stack tag-groups", tabindex: -1 });
  /** @type {HTMLElement[]} */
  let cells = [];
  let shown = "";

  /** @param {Tag[]} tags */
  function rebuild(tags) {
    let [group, body] = ["", el("tbody")];
    fill(element);
    cells = tags.map((tag) => {
      const own = `${tag.protocol} ${tag.topic || tag.camera}`;
      if (own !== group) {
        [group, body] = [own, el("tbody")];
        element.append(makeGroup(tag, body));
      }
      const cell = el("td", { class: "tag-value" });
      body.append(makeRow(tag, cell));
      return cell;
    });
  }

  /** @param {Tag[]} tags */
  function show(tags) {
    const identity = JSON.stringify(tags.map(({ value, state, ...fixed }) => fixed));
    if (identity !== shown) rebuild(tags);
    shown = identity;
    tags.forEach(({ topic, value, state }, i) => {
      const isInput = topic.endsWith("/command") && state === "unsent";
      showValue(cells[i], state === "offline" ? unknown : value, isInput ? "input" : state);
    });
  }

  return { element, show, forgetValues: () => cells.forEach((cell) => showValue(cell, unknown, "lost")) };
}
