// What the installer should know before saving. The box checks everything again.
import { lineFault, polygonFault } from "./geometry.js";
import { kindTitles, same } from "./shapes.js";

/** @typedef {import("./shapes.js").Shape} Shape */

const maxNameBytes = 128;

/** @type {(shape: Shape, all: Shape[]) => string} "" if it is sound */
export function nameFault(shape, all) {
  const { kind, name } = shape;
  if (kind === "mask") return "";
  if (name === "") return "It needs a name.";
  if (/[/+#]/.test(name)) return "A name cannot hold /, + or #, which have a meaning in MQTT topics.";
  if (/[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/u.test(name)) return "Its name holds an invisible character. Type it again.";
  if (new TextEncoder().encode(name).length > maxNameBytes) return `Its name is over ${maxNameBytes} bytes long.`;
  if (name === "." || name === "..") return "Use letters or digits in its name.";
  const twin = all.some((other) => other !== shape && other.kind === kind && other.name.toLowerCase() === name.toLowerCase());
  return twin ? `Another ${kind} has this name.` : "";
}

/** A shape never changes, and the check of a large polygon is too slow to repeat at each move of another. */
const outlineFaults = /** @type {WeakMap<Shape, string>} */ (new WeakMap());

/** @type {(shape: Shape) => string} "" if it is sound */
export function outlineFault(shape) {
  const fault = outlineFaults.get(shape) ?? (shape.kind === "line" ? lineFault : polygonFault)(shape.points);
  outlineFaults.set(shape, fault);
  return fault;
}

/** @type {(shape: Shape, all: Shape[]) => string} */
export const faultOf = (shape, all) => nameFault(shape, all) || outlineFault(shape);

/**
 * What a save would do to the tags that a PLC or a SCADA system may be reading.
 * @type {(saved: Shape[], shapes: Shape[]) => string[]}
 */
export const consequences = (saved, shapes) => saved.flatMap((old) => {
  if (old.kind === "mask") return [];
  const now = shapes.find((shape) => shape.id === old.id);
  const heir = shapes.find((shape) => shape.kind === old.kind && shape.name === old.name);
  const subject = `${kindTitles[old.kind]} “${old.name}”`;
  if (heir && old.kind === "zone") return [];
  if (heir && heir !== now) return [`${subject} will be another line, which goes on from its totals.`];
  if (heir) return same(heir.points.toReversed(), old.points) ? [`${subject} will be flipped. Its totals go on, and are not swapped.`] : [];
  const change = now ? `${subject} will be renamed, and so will its tags.` : `${subject} will be deleted, with its tags.`;
  if (old.kind === "zone") return [change];
  return [`${change} Its totals stay with the old name${now ? ": a name not used before counts from 0." : ", should that come back."}`];
});
