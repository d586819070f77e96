// A camera's state in plain words. docs/health.md has the codes.
import { el, setText } from "./dom.js";
import { words } from "./format.js";

/** @typedef {"" | "warn" | "bad"} Level */
/** @typedef {{level: Level, text: string, detail?: string, advice?: string}} Trouble detail may be a camera's own words */

const reasons = new Map([
  ["starting", ["Waiting for the first result", ""]],
  ["stopped", ["Gantry is stopping", ""]],
  ["offline", ["The camera is offline", "Check its power, its cable and its address."]],
  ["login_refused", ["The camera refused the login", "Correct the username or password, and see whether the account is locked."]],
  ["waiting_for_keyframe", ["Waiting for a keyframe", "Shorten the camera's keyframe interval, and look for packet loss."]],
  ["too_old", ["Results are too old to trust", "Use fewer cameras or a smaller model, or set a priority or a motion gate."]],
  ["detector_failed", ["The model cannot run", "Read the log, and run gantry doctor."]],
  ["frozen", ["The picture is frozen", "Restart the camera, or the encoder or recorder in between."]],
  ["covered", ["The lens is covered", "Clear the lens, or what stands before it."]],
  ["dark", ["The picture is too dark", "Restore the light or the infrared lamp, and look for a black cover."]],
  ["blurred", ["The picture is blurred", "Clean, dry or focus the lens."]],
  ["moved", ["The camera has moved", "Aim it again, or check its zones and lines and run gantry command accept-view."]],
]);

/** @type {(camera: any) => Level} */
const levelOf = ({ quality, reason }) => (quality === "good" || reason === "starting" ? "" : quality === "stale" ? "warn" : "bad");

/** @type {(level: Level, reason: string) => Trouble} */
function explain(level, reason) {
  const [text, advice] = reasons.get(reason) ?? [words(reason), ""];
  return { level, text, advice };
}

/**
 * What is wrong with a camera, the worst first.
 * @param {any | null} camera from the status; null without contact
 * @returns {Trouble[]}
 */
export function troubles(camera) {
  if (!camera) return [];
  const found = [];
  const detail = camera.connection_error;
  if (camera.quality !== "good") found.push({ ...explain(levelOf(camera), camera.reason), detail });
  else if (detail) found.push({ level: "warn", text: "The connection has failed", detail });
  for (const warning of camera.warnings) if (warning !== camera.reason) found.push(explain("warn", warning));
  if (camera.shedding && camera.quality !== "bad") found.push({ level: "warn", text: "The box is skipping frames", advice: "It cannot keep up with this camera's fps." });
  return found;
}

/** @returns {{element: HTMLElement, update: (camera: any | null) => void}} */
export function qualityBadge() {
  const element = el("span", { class: "badge" });
  /** @param {any | null} camera */
  function update(camera) {
    const word = !camera ? "unknown" : camera.reason === "starting" ? "starting" : camera.quality;
    element.className = `badge ${camera ? levelOf(camera) : "warn"}`;
    setText(element, word[0].toUpperCase() + word.slice(1));
  }
  return { element, update };
}
