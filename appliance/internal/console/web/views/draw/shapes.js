// Shapes as the page edits them, and as the box and its config file have them.

/** @typedef {import("./geometry.js").Point} Point */
/** @typedef {"zone" | "line" | "mask"} Kind */
/** @typedef {Record<string, any>} Entry a shape with the config's keys */
/** @typedef {{name: string, points: Point[], classes: string[], anchor: string}} Settings */
/**
 * A shape is never changed, only replaced. One that is in the file has `saved`: `was` is its name there, or a mask's index.
 * @typedef {Settings & {id: number, kind: Kind, saved?: {entry: Entry, was: string | number}}} Shape
 */

/** @type {Kind[]} */
export const kinds = ["zone", "line", "mask"];
export const kindTitles = { zone: "Zone", line: "Line", mask: "Mask" };

let lastId = 0;

/** @type {(a: any, b: any) => boolean} */
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** @type {(shapes: Shape[], kind: Kind) => Shape[]} */
export const ofKind = (shapes, kind) => shapes.filter((shape) => shape.kind === kind);

/** @type {(entry: Entry) => Settings} */
const settingsOf = (entry) => ({
  name: entry.name ?? "",
  points: entry.polygon ?? [entry.from, entry.to],
  classes: entry.classes ?? [],
  anchor: entry.anchor || "bottom",
});

/** @type {(lists: Record<string, any>) => Shape[]} from a camera's zones, lines and masks */
export const readShapes = (lists) => kinds.flatMap((kind) =>
  (lists[`${kind}s`] ?? []).map((/** @type {Entry} */ entry, /** @type {number} */ index) =>
    ({ id: ++lastId, kind, ...settingsOf(entry), saved: { entry, was: kind === "mask" ? index : entry.name } })));

/** @type {(kind: Kind, points: Point[], others: Shape[]) => Shape} */
export function newShape(kind, points, others) {
  const taken = new Set(ofKind(others, kind).map((shape) => shape.name.toLowerCase()));
  let number = 1;
  while (taken.has(kind + number)) number++;
  return { id: ++lastId, kind, name: kind === "mask" ? "" : kind + number, points, classes: [], anchor: "bottom" };
}

/** @type {(shape: Shape) => Partial<Settings>} the settings in which it differs from the file */
export function changesOf(shape) {
  const before = settingsOf(shape.saved?.entry ?? {});
  return Object.fromEntries(Object.entries(before).filter(([key, value]) => !same(shape[key], value)).map(([key]) => [key, shape[key]]));
}

/** Whatever was not changed is just as it came. @type {(shape: Shape) => Entry} */
export function entryOf(shape) {
  const { name, points, classes, anchor } = changesOf(shape);
  const entry = { ...shape.saved?.entry };
  if (name !== undefined) entry.name = name;
  if (points) Object.assign(entry, shape.kind === "line" ? { from: points[0], to: points[1] } : { polygon: points });
  if (classes) entry.classes = classes.length > 0 ? classes : undefined;
  if (anchor) entry.anchor = anchor === "bottom" ? undefined : anchor;
  return entry;
}

/** @type {(shapes: Shape[], write: (shape: Shape) => Entry) => Record<string, Entry[]>} */
export const listsOf = (shapes, write) => Object.fromEntries(kinds.map((kind) => [`${kind}s`, ofKind(shapes, kind).map(write)]));

/** @type {(shape: Shape, all: Shape[]) => string} */
export const labelOf = (shape, all) =>
  shape.name || (shape.kind === "mask" ? `mask ${ofKind(all, "mask").indexOf(shape) + 1}` : "(no name)");

/** JSON's strings and numbers are YAML's too. @type {(value: any) => string} */
const flow = (value) => (Array.isArray(value) ? `[${value.map(flow).join(", ")}]` : JSON.stringify(value));

/** @type {(shapes: Shape[]) => string} indented as the keys of an entry of cameras usually are */
export function yamlOf(shapes) {
  /** @type {(entry: Entry) => string} */
  const item = (entry) => {
    const keys = Object.entries(entry).filter(([, value]) => value !== undefined);
    return `      - ${keys.map(([key, value]) => `${key}: ${flow(value)}\n`).join("        ")}`;
  };
  return Object.entries(listsOf(shapes, entryOf))
    .map(([key, entries]) => `    ${key}:${entries.length ? "" : " []"}\n${entries.map(item).join("")}`).join("");
}
