// A small chart of the last minutes. Time without a value is a gap, never a zero.
import { el, setText } from "./dom.js";
import { number, unknown } from "./format.js";

/** @typedef {{ms: number, value: number | null, blind: boolean}} Sample ms is on the browser's clock */

export const spanMs = 120_000;
// Samples further apart than this, as from a hidden tab, say nothing about the time between them.
const longestStepMs = 3500;

/** @type {(tag: string, attributes: Record<string, string>) => SVGElement} */
function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** A round number above the value, whose half is whole. @type {(value: number) => number} */
function ceiling(value) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return decade * ([2, 4, 6, 8, 10].find((step) => step * decade > value) ?? 10);
}

/**
 * Each value holds until the next sample.
 * @param {Sample[]} samples oldest first
 * @param {number} top
 * @returns {{line: string, area: string, blind: string}} paths in a box 1000 wide and 100 high
 */
function plot(samples, top) {
  const paths = { line: "", area: "", blind: "" };
  const nowMs = samples.at(-1)?.ms ?? 0;
  /** @type {(ms: number) => string} */
  const across = (ms) => (1000 * (1 - (nowMs - ms) / spanMs)).toFixed(1);
  let joined = false;
  samples.forEach(({ ms, value, blind }, i) => {
    const nextMs = samples[i + 1]?.ms ?? ms;
    const unbroken = nextMs - ms <= longestStepMs;
    const [left, right] = [across(ms), across(unbroken ? nextMs : ms)];
    if (blind) paths.blind += `M${left} 0H${right}V100H${left}Z`;
    if (value !== null) {
      const y = (100 * (1 - value / top)).toFixed(1);
      paths.line += `${joined ? "L" : "M"}${left} ${y}H${right}`;
      paths.area += `M${left} ${y}H${right}V100H${left}Z`;
    }
    joined = unbroken && value !== null;
  });
  return paths;
}

/**
 * @param {string} title
 * @param {string} unit follows a value, with its space
 * @param {HTMLElement} [control] goes beside the title
 * @returns {{element: HTMLElement, update: (samples: Sample[]) => void}}
 */
export function chart(title, unit, control) {
  const [blind, area, line] = ["blind", "area", "line"].map((name) => svg("path", { class: `chart-${name}` }));
  const drawing = svg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img" });
  drawing.append(blind, area, svg("path", { class: "chart-grid", d: "M0 0H1000M0 50H1000M0 100H1000" }), line);
  const [now, full, half] = [el("strong"), el("span"), el("span")];
  const key = el("span", { class: "chart-key", hidden: true }, "Not known");
  const element = el("section", { class: "panel chart" },
    el("header", {}, el("h2", {}, title), control, now),
    el("div", { class: "chart-scale", "aria-hidden": "true" }, full, half, el("span", {}, "0")),
    drawing,
    el("footer", {}, el("span", {}, `${spanMs / 60_000} min ago`), key, el("span", {}, "now")));

  /** @param {Sample[]} samples */
  function update(samples) {
    const values = samples.flatMap(({ value }) => value ?? []);
    const top = ceiling(Math.max(0, ...values));
    const paths = plot(samples, top);
    blind.setAttribute("d", paths.blind);
    area.setAttribute("d", paths.area);
    line.setAttribute("d", paths.line);
    key.hidden = paths.blind === "";
    const newest = samples.at(-1)?.value;
    setText(now, newest == null ? unknown : number(newest) + unit);
    setText(full, number(top));
    setText(half, number(top / 2));
    const range = values.length > 0 ? `from ${number(Math.min(...values))} to ${number(Math.max(...values))}${unit}` : "not known";
    drawing.setAttribute("aria-label", `${title}: ${range}`);
  }
  return { element, update };
}
