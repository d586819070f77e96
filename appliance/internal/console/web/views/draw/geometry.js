// Points are [x, y] in fractions of the picture. The checks and their limits are those of pipeline/count.

/** @typedef {[number, number]} Point */

export const maxPoints = 256;
const leastArea = 1e-7;
const leastLength = 1e-3;
const flat = 1e-12;
// The box keeps anchors this far inside the picture, so that a shape drawn to the edge holds them.
const anchorInset = 0.0025;

/** @type {(value: number, low?: number, high?: number) => number} */
const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

/** A thousandth is finer than a hand can point, and reads well in the file. @type {(value: number) => number} */
const rounded = (value) => Math.round(value * 1000) / 1000;

/** @type {(a: Point, b: Point) => boolean} */
const coincide = (a, b) => a[0] === b[0] && a[1] === b[1];

/** @type {(points: Point[]) => Point} */
export const middle = (points) => /** @type {Point} */ (
  [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length));

/**
 * Brings a point into the picture, and onto an edge that is within reach.
 * @type {(point: Point, reach?: Point) => Point}
 */
export const snapped = (point, reach = [0, 0]) => /** @type {Point} */ (
  point.map((value, axis) => (value < reach[axis] ? 0 : value > 1 - reach[axis] ? 1 : rounded(value))));

/**
 * Moves the points together, as far as the picture allows, and onto an edge that they approach to within reach.
 * @type {(points: Point[], by: Point, reach?: Point) => Point[]}
 */
export function shifted(points, by, reach = [0, 0]) {
  const steps = by.map((step, axis) => {
    const values = points.map((point) => point[axis]);
    const [least, most] = [-Math.min(...values), 1 - Math.max(...values)];
    if (step < 0 && step < least + reach[axis]) return least;
    return step > 0 && step > most - reach[axis] ? most : rounded(step);
  });
  return points.map((point) => /** @type {Point} */ (
    point.map((value, axis) => (steps[axis] ? clamp(rounded(value + steps[axis])) : value))));
}

/** @type {(a: Point, b: Point) => Point[]} */
export const rectangle = (a, b) => [a, [b[0], a[1]], b, [a[0], b[1]]];

/** @type {(a: Point, b: Point, c: Point) => number} */
function turn(a, b, c) {
  const cross = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0]);
  return Math.abs(cross) > flat ? cross : 0;
}

/** @type {(a: Point, b: Point, c: Point, d: Point) => boolean} */
function meet(a, b, c, d) {
  const apart = [0, 1].some((i) => Math.max(a[i], b[i]) < Math.min(c[i], d[i]) || Math.max(c[i], d[i]) < Math.min(a[i], b[i]));
  return !apart && turn(a, b, c) * turn(a, b, d) <= 0 && turn(c, d, a) * turn(c, d, b) <= 0;
}

/** @type {(points: Point[]) => string} "" if it is sound */
export function polygonFault(points) {
  const corners = points.filter((point, i) => !coincide(point, points[(i + 1) % points.length]));
  const n = corners.length;
  if (n < 3) return "It needs three different points.";
  if (n > maxPoints) return `It has ${n} points, and the limit is ${maxPoints}.`;
  const spread = corners.slice(2).reduce((sum, corner, i) => sum + Math.abs(turn(corners[0], corners[i + 1], corner)) / 2, 0);
  if (spread < leastArea) return "It has no area. Move a point so that they are not all in line.";
  for (let i = 0; i < n; i++) {
    for (let j = i + 2; j < n; j++) {
      const next = (j + 1) % n;
      if (next !== i && meet(corners[i], corners[i + 1], corners[j], corners[next])) return "Its outline crosses itself. Move or delete a point.";
    }
  }
  return "";
}

/** @type {(points: Point[]) => string} "" if it is sound */
export const lineFault = ([from, to]) =>
  Math.hypot(to[0] - from[0], to[1] - from[1]) < leastLength ? "It has no length. Move one end." : "";

/** @type {(polygon: Point[], point: Point) => boolean} */
export function holds(polygon, [x, y]) {
  const crossed = polygon.filter(([toX, toY], i) => {
    const [fromX, fromY] = /** @type {Point} */ (polygon.at(i - 1));
    return fromY >= y !== toY >= y && x < fromX + ((y - fromY) * (toX - fromX)) / (toY - fromY);
  });
  return crossed.length % 2 === 1;
}

/** @type {(outline: Point[], point: Point, reach: Point) => boolean} */
export function touches(outline, point, reach) {
  // Measured from the point and in reaches, the picture's proportions drop out.
  const corners = outline.map((corner) => corner.map((value, axis) => (value - point[axis]) / reach[axis]));
  return corners.some(([x, y], i) => {
    const next = corners[(i + 1) % corners.length];
    const [dx, dy] = [next[0] - x, next[1] - y];
    const along = clamp(-(x * dx + y * dy) / (dx * dx + dy * dy || 1));
    return Math.hypot(x + along * dx, y + along * dy) <= 1;
  });
}

/** @type {(points: Point[]) => number} the area of the box round them */
export const extent = (points) =>
  [0, 1].map((axis) => points.map((point) => point[axis])).reduce((area, values) => area * (Math.max(...values) - Math.min(...values)), 1);

/** @type {(box: number[], anchor: string) => Point} the box is in fractions too */
export const anchorOf = ([left, top, right, bottom], anchor) => /** @type {Point} */ (
  [(left + right) / 2, anchor === "center" ? (top + bottom) / 2 : bottom].map((value) => clamp(value, anchorInset, 1 - anchorInset)));
