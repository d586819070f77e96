// An event's pictures and clip: small in its row, and large in a dialog.
import { el, fill, placeholder } from "../lib/dom.js";

/** @typedef {import("./events-table.js").Event} Event */
/** @typedef {"annotated" | "snapshot" | "clip"} File */

/** @type {Record<File, string>} */
const fileNames = { annotated: "Annotated", snapshot: "Plain", clip: "Clip" };
const goneText = "This file was removed by the size or age cap on evidence, or could not be made.";

/** The page may load only from its own box, whatever evidence.url says. @type {(address: string) => string} */
const own = (address) => address.slice(address.lastIndexOf("/v1/evidence/") + 1);

/** @type {(text: string, why: string) => HTMLElement} */
const absence = (text, why) => el("span", { class: "no-snapshot", title: why }, text);

/**
 * @param {Event} event
 * @param {import("./events.js").Camera | undefined} camera
 * @param {string} caption
 * @param {AbortSignal} signal
 * @returns {HTMLElement}
 */
export function snapshotCell(event, camera, caption, signal) {
  const promised = /** @type {File[]} */ (Object.keys(fileNames)).filter((file) => event.evidence?.[file]);
  const files = promised.filter((file) => !event.evidence_gone?.includes(file));
  if (files.length > 0) {
    const button = el("button", { type: "button", class: "thumbnail", "aria-label": `Open ${caption}`, onclick: () => openDialog(event, files, caption, signal) });
    if (files[0] === "clip") return fill(button, absence("Play clip", ""));
    const onerror = () => fill(button, absence("Not available", "The box did not give this picture. Press to try again."));
    const picture = el("img", { loading: "lazy", decoding: "async", alt: "", onerror, src: own(event.evidence[files[0]]) });
    return fill(button, picture, files.includes("clip") && el("span", { class: "has-clip" }, "Clip"));
  }
  if (promised.length > 0) return absence("Not kept", goneText);
  if (camera?.snapshot_kinds.includes(event.kind)) return absence("None taken", "Snapshots were off then, there was no picture, or the box was too busy.");
  if (["gap", "totals_reset"].includes(event.kind)) return el("span");
  const why = camera?.snapshot_kinds.length ? `To keep them, add ${event.kind} to this camera's evidence.events.` : "Snapshots are off for this camera.";
  return el("span", { class: "faint", title: why }, "Off");
}

/**
 * @param {Event} event
 * @param {File[]} files
 * @param {string} caption
 * @param {AbortSignal} signal
 */
function openDialog(event, files, caption, signal) {
  const stage = el("div", { class: "evidence-stage" });
  const save = el("a", { class: "button", download: true }, "Download");
  const tabs = files.map((file) => el("button", { type: "button", onclick: () => choose(file) }, fileNames[file]));
  const close = () => dialog.close();
  const dialog = el("dialog", { class: "evidence", "aria-label": caption, onclose: () => dialog.remove() },
    el("div", { class: "heading" }, el("strong", {}, caption),
      el("div", { class: "actions" }, tabs, save, el("button", { type: "button", onclick: close }, "Close"))),
    stage);

  /** @param {File} file */
  function choose(file) {
    tabs.forEach((tab, i) => (tab.ariaPressed = String(files[i] === file)));
    const src = own(event.evidence[file]);
    save.href = src;
    const failure = file === "clip"
      ? "This clip cannot be played here. It may still be recording, or be MJPEG or H.265, which VLC plays once downloaded."
      : `The box did not give this picture. ${goneText}`;
    const onerror = () => shown.replaceWith(placeholder(failure));
    const shown = file === "clip" ? el("video", { controls: true, autoplay: true, onerror, src }) : el("img", { alt: caption, onerror, src });
    fill(stage, shown);
  }

  signal.addEventListener("abort", close, { once: true });
  dialog.addEventListener("close", () => signal.removeEventListener("abort", close));
  choose(files[0]);
  document.body.appendChild(dialog).showModal();
}
