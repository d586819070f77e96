// The frame round the views: the login, the address after #, and the warning when the box falls silent.
import { call, retryIfPassing, sessionEvents } from "./lib/api.js";
import { el, fill, notice, placeholder, setText } from "./lib/dom.js";
import { onRefusal } from "./lib/live.js";
import { followStatus, onStatus } from "./lib/status.js";
import * as add from "./views/add.js";
import * as camera from "./views/camera.js";
import * as draw from "./views/draw.js";
import * as events from "./views/events.js";
import { logIn } from "./views/login.js";
import * as models from "./views/models.js";
import * as overview from "./views/overview.js";
import * as tags from "./views/tags.js";

/** @typedef {{role: "none" | "view" | "administer", name: string, login: boolean}} Session */
/**
 * @typedef {object} Visit
 * @property {string[]} args the parts of the address after the view's name
 * @property {AbortSignal} signal is aborted when the view is left
 * @property {Session} session
 * @property {(unsaved: () => boolean) => void} guard makes leaving the view ask first, while unsaved() is true
 */

const views = new Map(Object.entries({ overview, camera, draw, add, events, tags, models }));
const ownSections = ["events", "tags", "models"];
const retryMs = 2000;
const answerMs = 5000;
const refusalText = "No live pictures: either 64 pages already watch this box, which is its limit, or a proxy does not pass on WebSockets. " +
  "Values are current, and this page keeps trying.";

/** @type {(id: string) => HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

let visit = new AbortController();
let unsaved = () => false;
let shownHash = "";
/** @type {string | undefined} the release that this page came from */
let release;

/** @returns {string[]} the parts of the address after #, or one that names no view if they cannot be read */
function addressParts() {
  try {
    return location.hash.replace(/^#\/?/, "").split("/").map(decodeURIComponent);
  } catch {
    return [location.hash];
  }
}

/** @param {Session} session */
async function route(session) {
  if (unsaved() && !confirm("Leave without saving your changes?")) {
    history.replaceState(null, "", shownHash);
    return;
  }
  visit.abort();
  const { signal } = (visit = new AbortController());
  [unsaved, shownHash] = [() => false, location.hash];
  const [first, ...args] = addressParts();
  const name = first || "overview";
  const section = ownSections.includes(name) ? name : "overview";
  for (const link of byId("nav").querySelectorAll("a")) link.ariaCurrent = link.dataset.section === section ? "page" : null;

  const view = views.get(name);
  const root = el("div", { "data-view": name }, placeholder(view ? "Loading…" : "There is no such page."));
  fill(byId("view"), root).focus({ preventScroll: true });
  scrollTo(0, 0);
  try {
    await view?.show(root, { args, signal, session, guard: (check) => (unsaved = check) });
  } catch (error) {
    if (signal.aborted) return;
    const again = el("button", { onclick: () => route(session) }, "Try again");
    fill(root, el("div", { class: "stack" }, notice("bad", error.message), el("div", {}, again)));
    retryIfPassing(error, signal, () => route(session));
  }
}

/** @type {(expired: boolean) => Promise<Session>} */
async function openSession(expired) {
  for (;;) {
    try {
      const session = await call("v1/console/session", { signal: AbortSignal.timeout(answerMs) });
      return session.role === "none" ? await logIn(byId("view"), expired) : session;
    } catch (error) {
      const cause = error.status ? `The box refuses this page: ${error.message}.` : "The box does not answer.";
      fill(byId("view"), notice("bad", `${cause} Trying again…`));
      await new Promise((resolve) => setTimeout(resolve, retryMs));
    }
  }
}

/** @param {any | null} report */
function showContact(report) {
  setText(byId("contact"), report ? "" : "No contact with the box. Nothing on this page is current.");
  if (!report) return;
  // Nobody reloads a wall display after an upgrade.
  release ??= report.version;
  if (report.version !== release && !unsaved()) location.reload();
  setText(byId("node"), report.node);
  document.title = report.node ? `${report.node} · Gantry` : "Gantry";
}

/**
 * Shows the views until the session ends.
 * @param {Session} session
 * @returns {Promise<boolean>} whether the box ended a login that the user had not asked to end
 */
async function work(session) {
  const stay = new AbortController();
  const { signal } = stay;
  let leaving = false;
  const logOut = async () => {
    if (unsaved() && !confirm("Log out without saving your changes?")) return;
    leaving = true;
    try {
      await call("v1/console/session", { method: "DELETE" });
      stay.abort();
    } catch (error) {
      leaving = false;
      alert(`You are still logged in. ${error.message}`);
    }
  };
  sessionEvents.addEventListener("expired", () => stay.abort(), { signal });
  addEventListener("hashchange", () => route(session), { signal });
  addEventListener("beforeunload", (event) => unsaved() && event.preventDefault(), { signal });

  byId("nav").hidden = false;
  if (session.login) fill(byId("user"), `${session.name} (${session.role})`, el("button", { onclick: logOut }, "Log out"));
  followStatus(signal);
  onStatus(signal, showContact);
  onRefusal(signal, (refused) => setText(byId("refusal"), refused ? refusalText : ""));
  route(session);

  await new Promise((resolve) => signal.addEventListener("abort", resolve));
  visit.abort();
  unsaved = () => false;
  byId("nav").hidden = true;
  for (const id of ["user", "node", "contact", "refusal"]) fill(byId(id));
  // The box may be slow to say what comes next, and the last view is no longer kept current.
  fill(byId("view"), placeholder("Loading…"));
  return session.login && !leaving;
}

for (let expired = false; ; ) expired = await work(await openSession(expired));
