// Paints the drawing, and the point by which each object counts. Sizes are CSS pixels.
import { drawShapes } from "../../lib/overlay.js";
import { anchorOf, holds } from "./geometry.js";
import { outlineFault } from "./review.js";
import { entryOf, listsOf } from "./shapes.js";

/** @typedef {import("./geometry.js").Point} Point */
/** @typedef {import("./shapes.js").Shape} Shape */
/** @typedef {import("../../lib/overlay.js").Scene} Scene */
/** @typedef {{ctx: CanvasRenderingContext2D, w: number, h: number}} Sheet */

const faultColour = "#ff5c50";
const dark = "#15181c";

/** @type {(sheet: Sheet, shapes: Shape[], alpha: number) => void} */
function paintShapes({ ctx, w, h }, shapes, alpha) {
  ctx.globalAlpha = alpha;
  drawShapes(ctx, w, h, listsOf(shapes, entryOf), { captions: true });
  ctx.globalAlpha = 1;
  for (const { points } of shapes.filter((shape) => shape.id !== 0 && outlineFault(shape))) {
    ctx.beginPath();
    for (const [x, y] of points) ctx.lineTo(x * w, y * h);
    ctx.closePath();
    [ctx.strokeStyle, ctx.lineWidth, ctx.lineJoin] = [faultColour, 3, "round"];
    ctx.stroke();
  }
}

/** @type {(sheet: Sheet, point: Point, radius: number, fill: string, edge: string) => void} */
function dot({ ctx, w, h }, [x, y], radius, fill, edge) {
  ctx.beginPath();
  ctx.arc(x * w, y * h, radius, 0, 2 * Math.PI);
  [ctx.fillStyle, ctx.strokeStyle, ctx.lineWidth] = [fill, edge, 2];
  ctx.fill();
  ctx.stroke();
}

/** A dot is solid if the selected shape applies to its object. @type {(sheet: Sheet, scene: Scene, shape?: Shape) => void} */
function paintAnchors(sheet, { width, height, detections }, shape) {
  for (const { label, box } of detections ?? []) {
    const at = anchorOf(box.map((value, i) => value / (i % 2 ? height : width)), shape?.anchor ?? "bottom");
    const ofClass = !shape?.classes.length || shape.classes.includes(label);
    if (ofClass && (!shape || shape.kind === "line" || holds(shape.points, at))) dot(sheet, at, 6, "#fff", dark);
    else dot(sheet, at, 4, dark, "#fff");
  }
}

/** @type {(sheet: Sheet, drawing: import("./drawing.js").Drawing, scene: Scene | null) => void} */
export function paint(sheet, { shapes, selected, draft }, scene) {
  paintShapes(sheet, shapes.filter((shape) => shape !== selected), selected || draft ? 0.75 : 1);
  if (selected) paintShapes(sheet, [selected], 1);
  if (draft && draft.preview.length > 1) {
    paintShapes(sheet, [{ id: 0, kind: draft.kind, name: "", points: draft.preview, classes: [], anchor: "bottom" }], 1);
  }
  if (scene) paintAnchors(sheet, scene, selected);
  draft?.points.forEach((point, i) => dot(sheet, point, i === 0 ? 8 : 4, "#7cc7ff", dark));
}
