// Values as people read them. Unknown is never shown as zero.

export const unknown = "?";

/** @typedef {number | null | undefined} Reading */

/** @type {(value: Reading, digits?: number) => string} */
export const number = (value, digits = 0) =>
  value == null ? unknown : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });

/** @type {(value: Reading) => string} */
export function bytes(value) {
  if (value == null) return unknown;
  const units = ["B", "kB", "MB", "GB", "TB"];
  const step = Math.min(Math.floor(Math.log10(Math.max(value, 1)) / 3), units.length - 1);
  return `${number(value / 1000 ** step, step > 0 ? 1 : 0)} ${units[step]}`;
}

/** @type {(seconds: Reading) => string} */
export function duration(seconds) {
  if (seconds == null) return unknown;
  if (seconds < 60) return `${number(seconds, seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours < 1) return `${minutes} min`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

/** The Swedish format is ISO 8601's, in the browser's own time zone. @type {(time: string) => string} */
export const localTime = (time) => new Date(time).toLocaleString("sv-SE");

/** @type {(code: string) => string} */
export const words = (code) => code.replaceAll("_", " ");

const engines = new Map([["cpu", "CPU"], ["cuda", "CUDA"], ["tensorrt", "TensorRT"]]);

/** @type {(engine: string) => string} */
export const engineName = (engine) => engine.replace(/\w+/g, (name) => engines.get(name) ?? name);

/** @type {(...parts: string[]) => string} */
export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;
