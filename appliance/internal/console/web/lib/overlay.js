// Draws over a picture. Sizes are in the context's units, which should be CSS pixels: scale it by devicePixelRatio first.

/** @typedef {[number, number]} Point */
/** @typedef {{name?: string, polygon: Point[], note?: string}} Area in fractions of the picture; note follows the name */
/** @typedef {{name: string, from: Point, to: Point, note?: string}} Line */
/** @typedef {{zones?: Area[], lines?: Line[], masks?: Area[]}} Shapes */
/** @typedef {{label: string, score: number, box: number[], track?: number}} Detection */
/** @typedef {{width: number, height: number, detections?: Detection[]}} Scene boxes are in pixels of this size */
/** @typedef {{text: string, colour: string, place: Point, anchor: Point}} Caption its anchor, in fractions of its size, goes at the place */

// Red and amber are left to what is wrong.
export const colours = { zone: "#7cc7ff", line: "#d9b8ff", mask: "#aab2bb", box: "#ffffff", shade: "rgb(14 17 20 / 78%)" };

const captionHeight = 17;
const arrowLength = 30;
// A picture narrower than this has no room for words.
const captionsFromWidth = 380;

/**
 * The unit vector along which a crossing is `in`. It is square to the line as drawn only if the points are in pixels.
 * @type {(from: Point, to: Point) => Point}
 */
export function inDirection([x1, y1], [x2, y2]) {
  const length = Math.hypot(x2 - x1, y2 - y1) || 1;
  return [(y1 - y2) / length, (x2 - x1) / length];
}

/** @type {(ctx: CanvasRenderingContext2D, points: Point[], closed?: boolean) => void} */
function trace(ctx, points, closed = false) {
  ctx.beginPath();
  for (const [x, y] of points) ctx.lineTo(x, y);
  if (closed) ctx.closePath();
}

/**
 * A dark edge makes the stroke show on a light scene too.
 * @type {(ctx: CanvasRenderingContext2D, colour: string, width: number) => void}
 */
function outline(ctx, colour, width) {
  ctx.lineJoin = ctx.lineCap = "round";
  [ctx.strokeStyle, ctx.lineWidth] = ["rgb(0 0 0 / 50%)", width + 2];
  ctx.stroke();
  [ctx.strokeStyle, ctx.lineWidth] = [colour, width];
  ctx.stroke();
}

/**
 * Keeps the captions inside the picture, and moves one that would cover another a few rows away.
 * @type {(ctx: CanvasRenderingContext2D, w: number, h: number, captions: Caption[]) => void}
 */
function drawCaptions(ctx, w, h, captions) {
  /** @type {{left: number, top: number, width: number}[]} */
  const taken = [];
  ctx.font = '600 12px system-ui, "Segoe UI", Roboto, "Liberation Sans", sans-serif';
  [ctx.textAlign, ctx.textBaseline] = ["left", "middle"];
  for (const { text, colour, place: [x, y], anchor: [across, down] } of captions.filter(({ text }) => text)) {
    const width = Math.min(ctx.measureText(text).width + 8, w);
    const left = Math.round(Math.max(0, Math.min(x - width * across, w - width)));
    const best = Math.round(Math.max(0, Math.min(y - captionHeight * down, h - captionHeight)));
    const rows = [0, 1, -1, 2, -2].map((row) => best + row * captionHeight).filter((row) => row >= 0 && row <= h - captionHeight);
    const beside = taken.filter((other) => other.left < left + width && left < other.left + other.width);
    const top = rows.find((row) => beside.every((other) => Math.abs(other.top - row) >= captionHeight)) ?? best;
    taken.push({ left, top, width });
    ctx.fillStyle = colours.shade;
    ctx.fillRect(left, top, width, captionHeight);
    ctx.fillStyle = colour;
    ctx.fillText(text, left + 4, top + captionHeight / 2 + 0.5, width - 8);
  }
}

/** @type {(shape: Area | Line) => string} */
const title = ({ name, note }) => [name, note].filter(Boolean).join(" · ");

/** @type {(points: Point[]) => Point} */
const topLeft = (points) => points.reduce((best, point) => (point[0] + point[1] < best[0] + best[1] ? point : best));

/** @type {(ctx: CanvasRenderingContext2D, w: number, h: number, points: Point[]) => void} */
function drawMask(ctx, w, h, points) {
  trace(ctx, points, true);
  ctx.fillStyle = "rgb(14 17 20 / 45%)";
  ctx.fill("evenodd");
  outline(ctx, colours.mask, 1);
  ctx.save();
  ctx.clip("evenodd");
  ctx.beginPath();
  for (let x = 0; x < w + h; x += 12) {
    ctx.moveTo(x, 0);
    ctx.lineTo(x - h, h);
  }
  ctx.globalAlpha *= 0.5;
  ctx.stroke();
  ctx.restore();
}

/** Returns where the arrow ends. @type {(ctx: CanvasRenderingContext2D, from: Point, to: Point, length: number) => Point} */
function drawLine(ctx, from, to, length) {
  const [dx, dy] = inDirection(from, to);
  /** @type {(along: number, aside: number) => Point} */
  const at = (along, aside) => [(from[0] + to[0]) / 2 + dx * along - dy * aside, (from[1] + to[1]) / 2 + dy * along + dx * aside];
  const barb = length / 5;
  trace(ctx, [from, to, at(0, 0), at(length, 0), at(length - barb, barb), at(length, 0), at(length - barb, -barb)]);
  outline(ctx, colours.line, length < arrowLength ? 1.5 : 2);
  return at(length + 4, 0);
}

/**
 * A shape that is still being drawn may have any number of points.
 * @param {CanvasRenderingContext2D} ctx
 * @param {number} w
 * @param {number} h
 * @param {Shapes} shapes
 * @param {{captions?: boolean, between?: () => void}} [options] between draws over the shapes, and under their captions
 */
export function drawShapes(ctx, w, h, { zones, lines, masks }, { captions = w >= captionsFromWidth, between } = {}) {
  /** @type {(point: Point) => Point} */
  const placed = ([x, y]) => [x * w, y * h];
  /** @type {Caption[]} drawn last, so that no shape covers them */
  const words = [];
  ctx.save();
  for (const mask of masks ?? []) drawMask(ctx, w, h, mask.polygon.map(placed));
  for (const zone of zones ?? []) {
    const points = zone.polygon.map(placed);
    trace(ctx, points, true);
    ctx.fillStyle = "rgb(124 199 255 / 13%)";
    ctx.fill("evenodd");
    outline(ctx, colours.zone, captions ? 2 : 1);
    if (points.length > 0) words.push({ text: title(zone), colour: colours.zone, place: topLeft(points), anchor: [0, 1.15] });
  }
  for (const line of lines ?? []) {
    const [from, to] = [placed(line.from), placed(line.to)];
    const tip = drawLine(ctx, from, to, captions ? arrowLength : arrowLength / 2);
    const [dx, dy] = inDirection(from, to);
    words.push({ text: "in", colour: colours.line, place: tip, anchor: [(1 - dx) / 2, (1 - dy) / 2] });
    words.push({ text: title(line), colour: colours.line, place: from[1] < to[1] ? from : to, anchor: [0.5, 1.3] });
  }
  between?.();
  if (captions) drawCaptions(ctx, w, h, words);
  ctx.restore();
}

/**
 * @param {CanvasRenderingContext2D} ctx
 * @param {number} w
 * @param {number} h
 * @param {Scene} frame
 * @param {{captions?: boolean}} [options]
 */
export function drawDetections(ctx, w, h, frame, { captions = w >= captionsFromWidth } = {}) {
  const [across, down] = [w / frame.width, h / frame.height];
  /** @type {Caption[]} */
  const words = [];
  ctx.save();
  for (const { label, score, track, box: [x1, y1, x2, y2] } of frame.detections ?? []) {
    ctx.beginPath();
    ctx.rect(x1 * across, y1 * down, (x2 - x1) * across, (y2 - y1) * down);
    outline(ctx, colours.box, captions ? 1.5 : 1);
    const text = `${label}${track ? ` #${track}` : ""} ${Math.round(score * 100)}%`;
    words.push({ text, colour: colours.box, place: [x1 * across - 1, y1 * down - 1], anchor: [0, 1] });
  }
  if (captions) drawCaptions(ctx, w, h, words);
  ctx.restore();
}

/** @type {(ctx: CanvasRenderingContext2D, w: number, h: number, trails: Point[][]) => void} points are fractions of the picture */
export function drawTrails(ctx, w, h, trails) {
  ctx.save();
  ctx.globalAlpha *= 0.8;
  for (const trail of trails.filter((points) => points.length > 1)) {
    trace(ctx, trail.map(([x, y]) => [x * w, y * h]));
    outline(ctx, colours.box, 1.5);
  }
  ctx.restore();
}
