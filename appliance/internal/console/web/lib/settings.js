// The cameras' settings that are in force.
import { call } from "./api.js";
import { onStatus } from "./status.js";

// A call that hangs would hold back every later one.
const patienceMs = 15000;

/**
 * Fetches them now, and again after a reload, a loss of contact or a failure.
 * @param {AbortSignal} signal ends it
 * @param {(cameras: Map<string, any>) => void} listener
 */
export function onSettings(signal, listener) {
  /** @type {string | undefined} */
  let fetchedFor;
  let [busy, uptimeS] = [false, 0];
  onStatus(signal, async (report) => {
    if (!report || report.uptime_s < uptimeS) fetchedFor = undefined;
    if (!report) return;
    uptimeS = report.uptime_s;
    const state = `${report.ready} ${report.last_reload?.time}`;
    if (busy || state === fetchedFor) return;
    busy = true;
    const answer = await call("v1/console/cameras", { signal: AbortSignal.timeout(patienceMs) }).catch(() => null);
    busy = false;
    if (!answer || signal.aborted) return;
    fetchedFor = state;
    listener(new Map(answer.cameras.map((/** @type {any} */ camera) => [camera.name, camera])));
  });
}
