// Calls to the box. Paths are relative, so that the page also works under a proxy's prefix.

/** A refusal by the box, or with status 0, no answer. */
export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   * @param {any} [body]
   */
  constructor(message, status, body) {
    super(message);
    this.status = status;
    this.body = body;
  }
}

const retryMs = 5000;

/** Fires "expired" when the box no longer knows the session. */
export const sessionEvents = new EventTarget();

/**
 * Rejects with an ApiError, or once signal is aborted, with its reason.
 * @param {string} path such as "v1/status"
 * @param {{method?: string, json?: any, body?: Blob, token?: string, signal?: AbortSignal}} [options]
 * @returns {Promise<any>}
 */
export async function call(path, { method, json, body, token, signal } = {}) {
  /** @type {Record<string, string>} */
  const headers = {};
  if (json !== undefined) headers["Content-Type"] = "application/json";
  if (token !== undefined) headers.Authorization = `Bearer ${token}`;
  const sent = json === undefined ? body : JSON.stringify(json);
  let response, text;
  try {
    response = await fetch(path, { method: method ?? (sent ? "POST" : "GET"), headers, body: sent, signal });
    text = await response.text();
  } catch {
    signal?.throwIfAborted();
    throw new ApiError("The box does not answer.", 0);
  }
  const answer = response.headers.get("Content-Type")?.includes("json") && text ? JSON.parse(text) : null;
  if (response.ok) return answer;
  if (response.status === 401 && token === undefined) sessionEvents.dispatchEvent(new Event("expired"));
  throw new ApiError(answer?.error ?? `The box answered ${response.status} ${response.statusText}.`, response.status, answer);
}

/**
 * Calls work, and again intervalMs after each call ends, until signal is aborted. A hidden tab makes no calls.
 * @param {number} intervalMs
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} work must handle its own failures
 */
export async function poll(intervalMs, signal, work) {
  while (!signal.aborted) {
    if (!document.hidden) await work();
    await pause(intervalMs);
  }
}

/** Ends early when the tab is shown again, as all that it holds is old by then. @type {(ms: number) => Promise<void>} */
const pause = (ms) => new Promise((resolve) => {
  const end = () => {
    clearTimeout(timer);
    document.removeEventListener("visibilitychange", end);
    resolve();
  };
  const timer = setTimeout(end, ms);
  document.addEventListener("visibilitychange", end);
});

/**
 * Nobody presses "Try again" on a wall display, so what failed while the box was away or starting is tried again unasked.
 * @type {(error: any, signal: AbortSignal, again: () => void) => void}
 */
export function retryIfPassing(error, signal, again) {
  if (error.status === 0 || error.status >= 500) setTimeout(() => signal.aborted || again(), retryMs);
}
