// Adds a camera: its address, a test, and a name.
import { call } from "../lib/api.js";
import { el, field, fill, heading, notice } from "../lib/dom.js";
import { link } from "../lib/format.js";
import { findPanel } from "./add_find.js";
import { naming } from "./add_name.js";
import { testPanel } from "./add_probe.js";

/** @typedef {{name: string, title: string, address: string, models: string[]}} Known a camera of the config */
/** @typedef {{revision: string, writable: boolean, why_not: string, default_login: boolean, models: Record<string, string[]>, cameras: Known[]}} Site */

const title = "Add a camera";
const back = () => el("a", { class: "button", href: "#/" }, "Back to overview");

/** @type {(attributes: Record<string, any>) => HTMLInputElement} */
const exact = (attributes) => el("input", { autocomplete: "off", autocapitalize: "none", spellcheck: "false", ...attributes });

/**
 * @param {HTMLElement} root
 * @param {import("../app.js").Visit} visit
 */
export async function show(root, { signal, session, guard }) {
  if (session.role !== "administer") {
    fill(root, heading(title, back()), notice("", "Your token may only view. To add a camera, log in with one that has the role administer."));
    return;
  }
  /** @type {Site} */
  const site = await call("v1/console/cameras", { signal });
  const url = exact({ name: "url", required: true, class: "mono", inputmode: "url", placeholder: "rtsp://192.0.2.10:554/stream1" });
  const username = exact({ name: "username" });
  const password = exact({ name: "password", type: "password", autocomplete: "new-password" });
  const login = () => ({ username: username.value, password: password.value });
  const stored = el("input", { type: "checkbox", name: "default_login" });
  const names = naming(site);
  const anyway = el("input", { type: "checkbox", name: "anyway" });
  const anywayRow = el("label", { class: "add-tick", hidden: true }, anyway, "Add it although the test failed");
  const saveButton = el("button", { class: "primary", disabled: !site.writable || !names.model.value }, "Add camera");
  const saved = el("div", { class: "stack", hidden: true });
  const test = testPanel(signal, () => ({ url: url.value.trim(), ...login(), default_login: stored.checked }), (outcome) => {
    anyway.checked = false;
    anywayRow.hidden = !outcome || outcome.ok || outcome.code === "bad_url";
    saved.hidden = true;
    if (outcome?.code?.startsWith("login_")) (username.value ? password : username).focus();
  });
  let [saving, done] = [false, false];
  guard(() => !done && site.writable && url.value !== "");
  url.addEventListener("input", () => test.forget({ trust: true }));
  for (const input of [username, password, stored]) input.addEventListener("input", () => test.forget());

  /** @type {(camera: {title: string}, address: string) => void} */
  function use(camera, address) {
    url.value = address;
    names.suggest(camera.title);
    test.forget({ trust: true });
    // Discovery puts this word where a camera has a password in its stream's address.
    const blank = address.indexOf("=PASSWORD");
    if (blank < 0) {
      test.run();
      test.element.focus();
    } else {
      url.focus();
      url.setSelectionRange(blank + 1, blank + "=PASSWORD".length);
    }
  }

  /** @param {...HTMLElement} notices */
  const say = (...notices) => (fill(saved, notices).hidden = false);

  async function save() {
    const outcome = test.outcome() ?? (await test.run());
    if (!outcome) return;
    if (!outcome.ok && !anyway.checked) {
      say(notice("warn", "Not added, as the test failed."));
      (anywayRow.hidden ? url : anyway).focus();
      return;
    }
    const camera = names.values();
    say(notice("", "Saving, and starting the camera…"));
    try {
      await call("v1/console/cameras", { json: { revision: site.revision, ...camera, ...test.settings() }, signal });
      done = true;
      location.hash = link("draw", camera.name);
    } catch (error) {
      if (signal.aborted) return;
      say(notice("bad", [`Not added: ${error.message}`, ...(error.body?.faults ?? [])].join("\n")));
      if (error.status === 409) await catchUp();
    }
  }

  // A new camera overwrites nothing, so after a change by someone else it is enough to know the names now in use.
  async function catchUp() {
    const now = await call("v1/console/cameras", { signal }).catch(() => site);
    if (now.revision === site.revision) return;
    Object.assign(site, now);
    names.check();
    say(notice("warn", "Not added: someone changed the config meanwhile. Their change is kept. Press Add camera again."));
  }

  /** @param {SubmitEvent} event */
  async function onSave(event) {
    event.preventDefault();
    if (saving || !url.reportValidity()) return;
    saving = true;
    await save().finally(() => (saving = false));
  }

  /** @param {SubmitEvent} event */
  function onTest(event) {
    event.preventDefault();
    test.run();
  }

  fill(root, heading(title, back()), el("div", { class: "stack" },
    !site.writable && notice("warn", `You can test a camera here, but not add one: ${site.why_not}`),
    !names.model.value && notice("warn", "This box has no detector yet. Add one with ", el("code", {}, "gantry model add"), "."),
    el("div", { class: "add" },
      el("div", { class: "stack" },
        el("form", { class: "panel stack", id: "connection", onsubmit: onTest },
          el("h2", {}, "1 · Connect"),
          field("Stream address, or USB device", url),
          el("div", { class: "add-pair" }, field("Username", username), field("Password", password)),
          site.default_login && el("label", { class: "add-tick" }, stored, "Send this address the login stored in camera_defaults, for what is left empty"),
          el("div", { class: "actions" }, el("button", {}, "Test connection"),
            el("span", { class: "faint" }, "Tries the login once."))),
        findPanel(signal, site, login, use)),
      el("div", { class: "stack" },
        test.element,
        el("form", { class: "panel stack", id: "naming", onsubmit: onSave },
          el("h2", {}, "3 · Name and add"),
          el("div", { class: "add-pair" }, field("Title, for display", names.title), field("Name, in topics and tags", names.name), field("Model", names.model)),
          anywayRow,
          saved,
          el("div", { class: "actions" }, saveButton, el("span", { class: "faint" }, "Next, you draw its zones and lines.")))))));
  url.focus();
}
