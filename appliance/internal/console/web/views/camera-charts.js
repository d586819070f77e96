// A camera's counts and latency since its view was opened.
import { chart, spanMs } from "../lib/chart.js";
import { el } from "../lib/dom.js";

/** @typedef {{ms: number, counts: Map<string, number> | null, latencyMs: number | null}} Moment counts is null while blind */

const everything = "All objects";

/** The counts that are not zero, by the name under which they are offered. @type {(camera: any) => Map<string, number>} */
function countsOf({ counts, zones }) {
  const labels = Object.entries(counts).map(([label, count]) => [`Label ${label}`, count]);
  const areas = Object.entries(zones).map(([name, { count }]) => [`Zone ${name}`, count]);
  const total = labels.reduce((sum, [, count]) => sum + count, 0);
  return new Map([[everything, total], ...labels, ...areas].filter(([, count]) => count !== 0));
}

/**
 * @returns {{element: HTMLElement, addFrame: (frame: {latency_ms: number}) => void,
 *   addStatus: (camera: any | null, pictureIsLive: boolean) => void}}
 */
export function cameraCharts() {
  /** @type {Moment[]} */
  let moments = [];
  /** @type {number[]} of the frames since the last moment */
  let latencies = [];
  const series = el("select", { "aria-label": "What to chart", onchange: draw }, new Option(everything));
  const [counts, latency] = [chart("Count", "", series), chart("Latency", " ms")];

  function draw() {
    /** @type {(value: (moment: Moment) => number | null) => import("../lib/chart.js").Sample[]} */
    const samples = (value) => moments.map((moment) => ({ ms: moment.ms, blind: !moment.counts, value: moment.counts && value(moment) }));
    counts.update(samples((moment) => (moment.counts?.has(series.value) ? moment.counts.get(series.value) : 0)));
    latency.update(samples((moment) => moment.latencyMs));
  }

  /** @type {(camera: any | null, pictureIsLive: boolean) => void} */
  function addStatus(camera, pictureIsLive) {
    const ms = Date.now();
    const held = pictureIsLive ? (moments.at(-1)?.latencyMs ?? null) : null;
    const moment = { ms, counts: camera?.counts ? countsOf(camera) : null, latencyMs: latencies.length > 0 ? Math.max(...latencies) : held };
    moments = [...moments.filter((each) => each.ms <= ms && ms - each.ms <= spanMs), moment];
    latencies = [];
    const offered = new Set([...series.options].map(({ value }) => value));
    for (const name of moment.counts?.keys() ?? []) if (!offered.has(name)) series.add(new Option(name, name));
    draw();
  }

  return {
    element: el("div", { class: "camera-charts" }, counts.element, latency.element),
    addFrame: (frame) => void latencies.push(frame.latency_ms),
    addStatus,
  };
}
