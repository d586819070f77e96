// Lays a drawing over a config that someone else changed meanwhile.
import { changesOf, kindTitles, labelOf, same } from "./shapes.js";

/** @typedef {import("./shapes.js").Shape} Shape */

/** @type {(a: Shape, b: Shape) => boolean} */
const alike = (a, b) => same([a.kind, a.name, a.points, a.classes, a.anchor], [b.kind, b.name, b.points, b.classes, b.anchor]);

/** A mask is known by its outline, as its place in the list may have moved. @type {(a: Shape, b: Shape) => boolean} */
const identical = (a, b) => a.kind === b.kind && (a.kind === "mask" ? same(a.points, b.points) : a.name === b.name);

/**
 * Keeps the changes of both. Where they clash, the drawing wins, and a note says so.
 * @param {Shape[]} base the shapes that the drawing began with
 * @param {Shape[]} mine
 * @param {Shape[]} theirs
 * @returns {{shapes: Shape[], notes: string[]}}
 */
export function merge(base, mine, theirs) {
  /** @type {Map<Shape, Shape>} each of theirs that stays, and what it becomes */
  const kept = new Map(theirs.map((shape) => [shape, shape]));
  const unmatched = new Set(theirs);
  const added = mine.filter((shape) => !shape.saved);
  const notes = [];
  /** @type {(matches: (shape: Shape) => boolean) => Shape | undefined} */
  const take = (matches) => [...unmatched].find((shape) => matches(shape) && unmatched.delete(shape));
  /** @type {(shape: Shape, all: Shape[]) => string} */
  const subject = (shape, all) => `${kindTitles[shape.kind]} “${labelOf(shape, all)}”`;

  for (const old of base) {
    const my = mine.find((shape) => shape.id === old.id);
    const their = take((shape) => identical(shape, old));
    if (my && their) {
      const changes = changesOf(my);
      const clash = Object.keys(changes).some((key) => !same(their[key], old[key]) && !same(their[key], my[key]));
      if (clash) notes.push(`${subject(old, base)} was changed there too. Saving replaces that change with yours.`);
      else if (!alike(their, old)) notes.push(`${subject(old, base)} was changed there.`);
      kept.set(their, { ...their, ...changes });
    } else if (their) {
      if (!alike(their, old)) notes.push(`${subject(old, base)} was changed there, and you deleted it.`);
      kept.delete(their);
    } else if (my && alike(my, old)) {
      notes.push(`${subject(old, base)} is no longer there.`);
    } else if (my && !take((shape) => alike(shape, my))) {
      notes.push(`${subject(old, base)} is no longer there. Yours is kept as a new one.`);
      added.push({ ...my, saved: undefined });
    }
  }
  // A save whose answer was lost has put the new shapes there already.
  const missing = added.filter((my) => !take((shape) => alike(shape, my)));
  for (const shape of unmatched) notes.push(`${subject(shape, theirs)} was added there.`);
  return { shapes: [...kept.values(), ...missing], notes };
}
