// Sends a picture to /v1/detect, and shows the answer and the command that does the same.
import { call } from "../lib/api.js";
import { copyButton, el, field, fill, notice, setText } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { answerView } from "./models_answer.js";

/** @typedef {import("./models.js").PictureModel} PictureModel */

// The server's limit on a request. It would hang up on a larger one, which a browser reports as no answer.
const maxBytes = 64 * 2 ** 20;
const signatures = [[0xff, 0xd8], [0x89, 0x50, 0x4e, 0x47]];
const forProgrammers = /^input image_raw: | With curl, .*/g;

/** @type {(word: string) => string} */
const shellQuoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

/** The ./ keeps a file called - from meaning standard input. @type {(fileName: string, path: string, login: boolean) => string} */
const curl = (fileName, path, login) =>
  ["curl", ...(login ? ['-H "Authorization: Bearer $TOKEN"'] : []), "--data-binary", shellQuoted(`@./${fileName}`), shellQuoted(new URL(path, location.href).href)].join(" ");

/** @param {File} file */
async function checkFile(file) {
  const head = await file.slice(0, 4).arrayBuffer().then((buffer) => new Uint8Array(buffer), () => null);
  if (!head) throw new Error("it cannot be read. Choose a JPEG or PNG file.");
  if (!signatures.some((signature) => signature.every((byte, i) => head[i] === byte))) {
    throw new Error(`it is ${file.size ? "not a JPEG or PNG picture. Save it as one of those" : "empty"}.`);
  }
  if (file.size > maxBytes) throw new Error(`it is too large: ${bytes(file.size)}, where the limit is ${bytes(maxBytes)}.`);
}

/**
 * @param {AbortSignal} signal
 * @param {boolean} login whether the box asks for tokens
 */
export function tryPanel(signal, login) {
  const model = el("select", { name: "model", onchange: detect });
  const confidence = el("input", { type: "range", name: "confidence", min: 0.05, max: 0.95, step: 0.05, value: 0.25, oninput: showSettings, onchange: detect });
  const level = el("span", { "aria-hidden": "true" });
  const chooser = el("input", { type: "file", accept: "image/jpeg,image/png", hidden: true, onchange: () => take(chooser.files) });
  const command = el("pre", { id: "curl" });
  const answer = answerView(signal);
  const element = el("section", { class: "panel stack", id: "try", hidden: true },
    el("h2", {}, "Try a picture"),
    el("div", { class: "models-settings" },
      el("button", { class: "primary", onclick: () => chooser.click() }, "Choose a picture…"), chooser,
      field("Model", model), field("Least confidence", el("div", { class: "actions" }, confidence, level))),
    answer.element,
    el("div", { class: "field" },
      el("span", {}, `The same from a shell, in the picture's folder${login ? ", with your token in TOKEN" : ""}`),
      el("div", { class: "models-command" }, command, copyButton("the curl command", () => command.textContent ?? ""))));
  /** @type {PictureModel[]} */
  let offered = [];
  /** @type {File | undefined} */
  let file;
  let attempt = new AbortController();
  let sending = Promise.resolve();
  signal.addEventListener("abort", () => attempt.abort());

  /** A classifier takes no confidence. @returns {string} */
  const path = () => `v1/detect?${new URLSearchParams({ model: model.value, ...(!confidence.disabled && { confidence: confidence.value }) })}`;

  function showSettings() {
    confidence.disabled = offered[model.selectedIndex]?.classifier ?? false;
    setText(level, Number(confidence.value).toFixed(2));
    setText(command, curl(file?.name ?? "photo.jpg", path(), login));
  }

  /** @type {(sent: File, wanted: AbortSignal) => Promise<void>} */
  async function send(sent, wanted) {
    try {
      wanted.throwIfAborted();
      await checkFile(sent);
      await answer.show(sent, await call(path(), { body: sent, signal }), wanted);
    } catch (error) {
      if (!wanted.aborted) answer.fail(notice("bad", `${sent.name}: ${error.message.replace(forProgrammers, "")}`));
    }
  }

  // A request under way is left to end, as a cancelled one would count among the model's failures.
  function detect() {
    showSettings();
    if (!file) return;
    attempt.abort();
    const [{ signal: wanted }, sent] = [(attempt = new AbortController()), file];
    answer.waitFor(sent);
    sending = sending.then(() => send(sent, wanted));
  }

  /** @param {FileList | null | undefined} files */
  async function take(files) {
    if (!files?.length || element.hidden) return;
    [file] = files;
    chooser.value = ""; // so that the same file can be chosen again
    detect();
    await sending;
    element.scrollIntoView({ block: "nearest" });
  }

  // A drop anywhere counts: one that missed would make the browser leave the page for the file.
  /** @param {DragEvent} event */
  function onDrag(event) {
    event.preventDefault();
    element.classList.toggle("models-dragging", event.type === "dragover");
    if (event.type !== "drop") return;
    if (event.dataTransfer?.files.length) take(event.dataTransfer.files);
    else answer.fail(notice("bad", "That was not a file. Save the picture first, or copy and paste it."));
  }
  for (const type of ["dragover", "dragleave", "drop"]) document.addEventListener(type, onDrag, { signal });
  document.addEventListener("paste", (event) => take(event.clipboardData?.files), { signal });

  return {
    element,
    /** @param {PictureModel[]} models */
    offer(models) {
      const chosen = model.value;
      offered = models;
      fill(model, models.map(({ name }) => el("option", { value: name, selected: name === chosen }, name)));
      element.hidden = models.length === 0;
      if (model.value !== chosen && model.value) detect();
    },
  };
}
