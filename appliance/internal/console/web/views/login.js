import { call } from "../lib/api.js";
import { el, field, fill, notice } from "../lib/dom.js";

/**
 * @param {HTMLElement} root
 * @param {boolean} expired whether the box ended the last login
 * @returns {Promise<import("../app.js").Session>} once the box has taken a token
 */
export function logIn(root, expired) {
  return new Promise((resolve) => {
    const token = el("input", { type: "password", name: "token", autocomplete: "current-password", required: true });
    const outcome = el("div", { hidden: true });

    /** @param {SubmitEvent} event */
    async function submit(event) {
      event.preventDefault();
      try {
        const typed = token.value.trim();
        if (!/^[ -~]+$/.test(typed)) throw new Error("A token has only plain ASCII characters. Copy it again.");
        await call("v1/console/session", { method: "POST", token: typed });
        const session = await call("v1/console/session");
        if (session.role === "none") throw new Error("The token is right, but this browser did not keep the login. Allow cookies for this address.");
        resolve(session);
      } catch (error) {
        fill(outcome, notice("bad", error.status === 401 ? "This box does not know that token." : error.message)).hidden = false;
        token.select();
      }
    }

    fill(root, el("form", { class: "login panel stack", onsubmit: submit },
      el("h1", {}, "Log in"),
      expired && notice("warn", "Your login has ended, so nothing is being shown."),
      field("Token", token),
      outcome,
      el("button", { class: "primary" }, "Log in"),
      el("span", { class: "faint" }, "Whoever runs this box makes tokens with ", el("code", {}, "gantry token"), ".")));
    token.focus();
  });
}
