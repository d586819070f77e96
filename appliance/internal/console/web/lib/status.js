// The box's status, fetched once for all who show it.
import { call, poll } from "./api.js";

/** @typedef {(report: any | null) => void} Listener gets null while nothing current is known */

const intervalMs = 1000;
// A report older than this must not be shown as current, whatever keeps the next one away.
const validForMs = 5000;

/** @type {Set<Listener>} */
const listeners = new Set();
/** @type {any | null | undefined} undefined until the first call has ended */
let latest;

/** @type {Listener} */
function announce(report) {
  latest = report;
  for (const listener of listeners) listener(report);
}

/** @param {AbortSignal} signal ends the fetching */
export function followStatus(signal) {
  latest = undefined;
  let expiry = 0;
  signal.addEventListener("abort", () => clearTimeout(expiry));
  poll(intervalMs, signal, async () => {
    const report = await call("v1/status", { signal: AbortSignal.timeout(validForMs) }).catch(() => null);
    if (signal.aborted) return;
    clearTimeout(expiry);
    expiry = setTimeout(() => announce(null), validForMs);
    announce(report);
  });
}

/**
 * @param {AbortSignal} signal ends the listening
 * @param {Listener} listener is called at once if there is something to tell
 */
export function onStatus(signal, listener) {
  if (signal.aborted) return;
  listeners.add(listener);
  signal.addEventListener("abort", () => listeners.delete(listener));
  if (latest !== undefined) listener(latest);
}
