// The state of one camera's drawing, and every change that can be made to it. It fires "change" after each.
import { maxPoints, middle, snapped } from "./geometry.js";
import { entryOf, listsOf, newShape, readShapes, same } from "./shapes.js";

/** @typedef {import("./geometry.js").Point} Point */
/** @typedef {import("./shapes.js").Shape} Shape */
/** @typedef {import("./shapes.js").Kind} Kind */
/** @typedef {{shapes: Shape[], selectedId: number}} Step */

const maxUndoSteps = 200;

export class Drawing extends EventTarget {
  revision = "";
  /** @type {Shape[]} as the file has them at that revision */
  saved = [];
  /** @type {Shape[]} */
  shapes = [];
  selectedId = 0;
  /** The index of the selected shape's current point, or -1. */
  point = -1;
  /** @type {{kind: Kind, points: Point[], preview: Point[]} | null} the shape that is being drawn */
  draft = null;
  /** While a save is under way, the shapes cannot change. */
  locked = false;
  /** @type {Step[]} */
  #past = [];
  /** @type {Step[]} */
  #future = [];
  #gesture = "";

  get selected() { return this.shapes.find((shape) => shape.id === this.selectedId); }
  get unsaved() { return !same(this.shapes, this.saved); }
  get canUndo() { return this.#past.length > 0 || Boolean(this.draft?.points.length); }
  get canRedo() { return this.#future.length > 0 && !this.draft; }
  get canFinish() { return this.draft !== null && this.draft.points.length >= 3; }
  get canAddPoint() { return this.#corners > 0 && this.#corners < maxPoints; }
  get canDeletePoint() { return this.#corners > 3 && this.point >= 0; }
  get #corners() { return this.selected?.kind === "line" ? 0 : this.selected?.points.length ?? 0; }

  changed() { this.dispatchEvent(new Event("change")); }

  /** @type {(signal: AbortSignal, listener: () => void) => void} calls the listener at once too */
  follow(signal, listener) {
    this.addEventListener("change", listener, { signal });
    listener();
  }

  /** @type {(revision: string, saved: Shape[], shapes?: Shape[]) => void} */
  begin(revision, saved, shapes = saved) {
    Object.assign(this, { revision, saved, shapes, draft: null });
    [this.#past, this.#future, this.#gesture] = [[], [], ""];
    this.select(0);
  }

  /** @param {string} revision that of the file, which now holds the drawing */
  markSaved(revision) { this.begin(revision, readShapes(listsOf(this.shapes, entryOf))); }

  /** @type {(id: number, point?: number) => void} 0 selects none */
  select(id, point = -1) {
    Object.assign(this, { selectedId: id, point, draft: null });
    this.changed();
  }

  /** @type {(shapes: Shape[], gesture?: string) => void} the changes of one gesture are undone together */
  replace(shapes, gesture = "") {
    if (this.locked || same(shapes, this.shapes)) return;
    if (!gesture || gesture !== this.#gesture) this.#past = [...this.#past.slice(1 - maxUndoSteps), this.#step()];
    [this.shapes, this.#future, this.#gesture] = [shapes, [], gesture];
    this.changed();
  }

  /** @type {(changes: Partial<import("./shapes.js").Settings>, gesture?: string) => void} */
  update(changes, gesture) {
    const shapes = this.shapes.map((shape) => (shape.id === this.selectedId ? { ...shape, ...changes } : shape));
    this.replace(shapes, gesture && `${gesture} of ${this.selectedId}`);
  }

  /** Ends the gesture, so that the next change is a step of its own. */
  settle() { this.#gesture = ""; }

  /** Takes back the gesture that is under way. */
  abandon() { if (this.#gesture) this.#travel(this.#past, []); }

  undo() {
    if (this.draft?.points.length) this.sketch(this.draft.points.slice(0, -1));
    else this.#travel(this.#past, this.#future);
  }

  redo() { if (this.canRedo) this.#travel(this.#future, this.#past); }

  #step() { return { shapes: this.shapes, selectedId: this.selectedId }; }

  /** @type {(from: Step[], to: Step[]) => void} */
  #travel(from, to) {
    const step = this.locked ? undefined : from.pop();
    if (!step) return;
    to.push(this.#step());
    const point = step.selectedId === this.selectedId ? this.point : -1;
    [this.shapes, this.selectedId, this.#gesture] = [step.shapes, step.selectedId, ""];
    this.select(step.selectedId, Math.min(point, (this.selected?.points.length ?? 0) - 1));
  }

  /** @param {Kind} kind */
  startDraft(kind) {
    Object.assign(this, { selectedId: 0, point: -1, draft: { kind, points: [], preview: [] } });
    this.changed();
  }

  /** @type {(points: Point[], preview?: Point[]) => void} the points that are placed, and the outline to show */
  sketch(points, preview = points) {
    this.draft &&= { ...this.draft, points, preview };
    this.changed();
  }

  finish() { if (this.draft && this.canFinish) this.add(this.draft.kind, this.draft.points); }

  /** @type {(kind: Kind, points: Point[]) => void} */
  add(kind, points) {
    // A deleted line's name is avoided too, as its totals go with it.
    const shape = newShape(kind, points, [...this.saved, ...this.shapes]);
    this.replace([...this.shapes, shape]);
    this.select(shape.id);
  }

  deleteShape() {
    this.replace(this.shapes.filter((shape) => shape.id !== this.selectedId));
    this.select(0);
  }

  /** @type {(after?: number, gesture?: string) => void} halves the edge that starts at that point */
  addPoint(after = Math.max(this.point, 0), gesture) {
    if (!this.selected || !this.canAddPoint) return;
    const { points } = this.selected;
    this.point = after + 1;
    this.update({ points: points.toSpliced(after + 1, 0, snapped(middle([points[after], points[(after + 1) % points.length]]))) }, gesture);
  }

  deletePoint() {
    if (!this.selected || !this.canDeletePoint) return;
    const points = this.selected.points.toSpliced(this.point, 1);
    this.point = Math.max(this.point - 1, 0);
    this.update({ points });
  }
}
