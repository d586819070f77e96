// A picture with the boxes that a model found in it, and their table.
import { el, fill, notice } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { drawDetections } from "../lib/overlay.js";

/** @typedef {import("../lib/overlay.js").Scene & {model: string, label?: string, confidence?: number}} Answer of /v1/detect */

/** @type {(answer: Answer) => string} */
function summary({ detections, label, confidence }) {
  if (!detections) return `${label}, with confidence ${number(confidence, 2)}`;
  return detections.length === 1 ? "1 object" : `${detections.length || "No"} objects`;
}

/** @type {(detections: import("../lib/overlay.js").Detection[]) => HTMLElement} */
function boxTable(detections) {
  const head = ["Score", "x1", "y1", "x2", "y2"].map((title) => el("th", { scope: "col", class: "number" }, title));
  const rows = detections.map(({ label, score, box }) =>
    el("tr", {}, el("th", { scope: "row" }, label), [score.toFixed(2), ...box.map(Math.round)].map((value) => el("td", { class: "number" }, value))));
  return el("div", { class: "models-boxes", tabindex: 0, role: "region", "aria-label": "Boxes, in pixels" },
    el("table", { id: "boxes" }, el("thead", {}, el("tr", {}, el("th", { scope: "col" }, "Label"), head)), el("tbody", {}, rows)));
}

/** @param {AbortSignal} signal */
export function answerView(signal) {
  const canvas = el("canvas", { role: "img" });
  const screen = el("div", { class: "models-screen" }, canvas);
  const element = el("div", { class: "models-answer", id: "answer" });
  /** @type {{file: File, bitmap: ImageBitmap, answer: Answer} | null} */
  let shown = null;

  function paint() {
    if (!shown || !screen.clientWidth) return;
    const { bitmap, answer } = shown;
    const scale = Math.min(screen.clientWidth / bitmap.width, screen.clientHeight / bitmap.height);
    const [w, h] = [bitmap.width, bitmap.height].map((side) => Math.max(1, Math.floor(side * scale)));
    [canvas.width, canvas.height] = [Math.round(w * devicePixelRatio), Math.round(h * devicePixelRatio)];
    [canvas.style.width, canvas.style.height] = [`${w}px`, `${h}px`];
    const ctx = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    ctx.scale(devicePixelRatio, devicePixelRatio);
    ctx.imageSmoothingQuality = "high";
    ctx.drawImage(bitmap, 0, 0, w, h);
    drawDetections(ctx, w, h, answer, { captions: true });
  }

  /** @type {(state: string, ...children: import("../lib/dom.js").Child[]) => void} */
  function clear(state, ...children) {
    shown?.bitmap.close();
    shown = null;
    fill(element, ...children).dataset.state = state;
  }

  /** @type {(text: string) => HTMLElement} */
  const zone = (text) => el("p", { class: "models-zone", role: "status" }, text);
  const invitation = () => zone("Drop a JPEG or PNG here, or paste one.");
  const resizing = new ResizeObserver(paint);
  resizing.observe(screen);
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    clear("empty");
  });
  clear("empty", invitation());

  return {
    element,

    /** The old boxes are dimmed meanwhile, if the picture is the same. @param {File} file */
    waitFor(file) {
      if (shown?.file === file) element.dataset.state = "waiting";
      else clear("waiting", zone(`Looking at ${file.name}…`));
    },

    /** @param {HTMLElement} why */
    fail: (why) => clear("failed", why, invitation()),

    /** @type {(file: File, answer: Answer, attempt: AbortSignal) => Promise<void>} */
    async show(file, answer, attempt) {
      // Only now, as the box has refused any picture too large to hold. Both turn it as its EXIF says.
      const bitmap = shown?.file === file ? shown.bitmap : await createImageBitmap(file).catch(() => null);
      const agreed = bitmap?.width === answer.width && bitmap.height === answer.height;
      if (bitmap !== shown?.bitmap && (attempt.aborted || !agreed)) bitmap?.close();
      if (attempt.aborted) return;
      shown = agreed ? { file, bitmap, answer } : null;
      canvas.ariaLabel = `${file.name}: ${summary(answer)}`;
      fill(element, agreed ? screen : notice("warn", "This browser cannot show the picture as the box read it."),
        el("div", { class: "models-found" },
          el("div", { role: "status" }, el("strong", {}, summary(answer)), " ", el("span", { class: "faint" }, `${file.name} · ${answer.width} × ${answer.height}`)),
          answer.detections?.length ? boxTable(answer.detections) : null)).dataset.state = "done";
      paint();
    },
  };
}
