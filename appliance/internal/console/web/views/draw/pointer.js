// Drawing and dragging, by mouse, pen or finger.
import { extent, holds, rectangle, shifted, snapped, touches } from "./geometry.js";

/** @typedef {import("./geometry.js").Point} Point */
/** @typedef {{move: (event: PointerEvent) => void, end: (event: PointerEvent, dragged: boolean) => void, cancel: () => void}} Gesture */

/** In CSS pixels: how far a press may stray and still be a tap, and how near to an edge or a point is on it. */
const mouse = { slack: 4, reach: 10 };
const finger = { slack: 10, reach: 18 };

/** @type {(event: PointerEvent) => typeof mouse} */
const limitsOf = (event) => (event.pointerType === "touch" ? finger : mouse);

/**
 * @param {HTMLElement} surface takes the pointer: the picture, and a margin that counts as its edge
 * @param {HTMLElement} picture
 * @param {import("./drawing.js").Drawing} drawing
 * @returns {() => boolean} cancels the press that is under way, and says if there was one
 */
export function followPointer(surface, picture, drawing) {
  /** @type {{down: PointerEvent, dragged: boolean, gesture: Gesture} | null} */
  let press = null;

  /** @type {(event: PointerEvent) => Point} */
  function place(event) {
    const { left, top, width, height } = picture.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height];
  }
  /** @type {(event: PointerEvent) => Point} */
  const reach = (event) => [limitsOf(event).reach / picture.clientWidth, limitsOf(event).reach / picture.clientHeight];
  /** @type {(event: PointerEvent) => Point} */
  const spot = (event) => snapped(place(event), reach(event));
  /** @type {(event: PointerEvent, point: Point | undefined) => boolean} */
  const isOn = (event, point) => point !== undefined && spot(event).every((value, axis) => Math.abs(value - point[axis]) < reach(event)[axis]);

  /** A tap places a point. A first press that is dragged makes a whole line or a rectangle. @type {(down: PointerEvent) => Gesture} */
  function sketching(down) {
    const { kind, points } = /** @type {NonNullable<typeof drawing.draft>} */ (drawing.draft);
    const start = spot(down);
    /** @type {(event: PointerEvent) => Point[]} */
    const outline = (event) => {
      if (points.length > 0) return [...points, spot(event)];
      return kind === "line" ? [start, spot(event)] : rectangle(start, spot(event));
    };
    return {
      move: (event) => drawing.sketch(points, outline(event)),
      cancel: () => drawing.sketch(points),
      end(event, dragged) {
        if (drawing.draft?.kind !== kind) return;
        if (points.length === 0) {
          const spansArea = spot(event).every((value, axis) => Math.abs(value - start[axis]) >= reach(event)[axis]);
          if (dragged && (kind === "line" ? !isOn(event, start) : spansArea)) drawing.add(kind, outline(event));
          else drawing.sketch([start]);
        } else if (isOn(event, points[0]) || isOn(event, points.at(-1))) drawing.finish();
        else if (kind === "line") drawing.add(kind, outline(event));
        else drawing.sketch(outline(event));
      },
    };
  }

  /** What is grabbed moves with the pointer, and does not jump under it. @type {(down: PointerEvent) => Gesture} */
  function dragging(down) {
    const points = drawing.selected?.points ?? [];
    const [index, start] = [drawing.point, place(down)];
    return {
      move(event) {
        const [x, y] = place(event).map((value, axis) => value - start[axis]);
        const moved = index < 0
          ? shifted(points, [x, y], reach(event))
          : points.with(index, snapped([points[index][0] + x, points[index][1] + y], reach(event)));
        drawing.update({ points: moved }, "drag");
      },
      end: () => drawing.settle(),
      cancel: () => drawing.abandon(),
    };
  }

  /** An outline comes before an inside, and a small area before a large one. @param {PointerEvent} event */
  function shapeAt(event) {
    const at = place(event);
    const candidates = drawing.shapes.toSorted((a, b) => extent(a.points) - extent(b.points));
    if (drawing.selected) candidates.unshift(drawing.selected);
    return candidates.find(({ points }) => touches(points, at, reach(event)))
      ?? candidates.slice(drawing.selected ? 1 : 0).find(({ kind, points }) => kind !== "line" && holds(points, at));
  }

  /** Selects what was pressed. @param {PointerEvent} event */
  function grab(event) {
    const { point, edge } = /** @type {HTMLElement} */ (event.target).dataset;
    if (edge) drawing.addPoint(Number(edge), "drag");
    else if (point) drawing.select(drawing.selectedId, Number(point));
    else drawing.select(shapeAt(event)?.id ?? 0);
  }

  function cancel() {
    const cancelled = press;
    press = null;
    cancelled?.gesture.cancel();
    return cancelled !== null;
  }

  surface.addEventListener("pointerdown", (event) => {
    if (press || event.button !== 0 || drawing.locked) return;
    surface.setPointerCapture(event.pointerId);
    surface.focus({ preventScroll: true });
    drawing.settle();
    if (!drawing.draft) grab(event);
    press = { down: event, dragged: false, gesture: drawing.draft ? sketching(event) : dragging(event) };
  });
  // The browser would move the focus to what was pressed, which may be gone by then.
  surface.addEventListener("mousedown", (event) => event.preventDefault());
  surface.addEventListener("pointermove", (event) => {
    if (!press) {
      const placed = drawing.draft?.points;
      if (placed?.length) drawing.sketch(placed, [...placed, spot(event)]);
      surface.classList.toggle("over-shape", !placed && shapeAt(event) !== undefined);
    } else if (event.pointerId === press.down.pointerId) {
      press.dragged ||= Math.hypot(event.clientX - press.down.clientX, event.clientY - press.down.clientY) > limitsOf(event).slack;
      if (press.dragged) press.gesture.move(event);
    }
  });
  surface.addEventListener("pointerup", (event) => {
    if (event.pointerId !== press?.down.pointerId) return;
    const { gesture, dragged } = press;
    press = null;
    gesture.end(event, dragged);
  });
  surface.addEventListener("pointercancel", (event) => event.pointerId === press?.down.pointerId && cancel());
  // A finger that rests on a handle would open the menu.
  surface.addEventListener("contextmenu", (event) => press && event.preventDefault());
  return cancel;
}
