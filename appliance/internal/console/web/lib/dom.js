// Builds elements from values, never from markup, so that any text stays text.

/** @typedef {Node | string | number | null | undefined | false} Child */

/**
 * An attribute that starts with "on" is a listener. One that is false, null or undefined is left out.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, any>} [attributes]
 * @param {...(Child | Child[])} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

/**
 * @template {Element} Parent
 * @param {Parent} parent
 * @param {...(Child | Child[])} children
 * @returns {Parent}
 */
export function fill(parent, ...children) {
  const shown = children.flat().filter((child) => child !== false && child != null);
  parent.replaceChildren(...shown.map((child) => (child instanceof Node ? child : String(child))));
  return parent;
}

/**
 * Leaves unchanged text alone, which keeps a selection and spares a screen reader.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** @type {(label: string, control: HTMLElement) => HTMLElement} */
export const field = (label, control) => el("label", { class: "field" }, el("span", {}, label), control);

/** @type {(level: "" | "warn" | "bad", ...children: Child[]) => HTMLElement} */
export const notice = (level, ...children) =>
  el("p", { class: `notice ${level}`, role: level === "bad" ? "alert" : "status" }, ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const placeholder = (...children) => el("p", { class: "placeholder" }, ...children);

/** @type {(title: string, ...actions: Child[]) => HTMLElement} */
export const heading = (title, ...actions) =>
  el("div", { class: "heading" }, el("h1", {}, title), el("div", { class: "actions" }, ...actions));

/**
 * @param {string} label what is copied, for a screen reader
 * @param {() => string} text
 * @returns {HTMLButtonElement}
 */
export function copyButton(label, text) {
  const button = el("button", { type: "button", "aria-label": `Copy ${label}` }, "Copy");
  button.addEventListener("click", async () => {
    button.textContent = (await copy(text())) ? "Copied" : "Failed";
    button.focus();
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
  return button;
}

/** @type {(text: string) => Promise<boolean>} */
async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // A page that came by plain HTTP from another machine has no navigator.clipboard.
    const holder = document.body.appendChild(el("textarea", { class: "unseen" }, text));
    holder.select();
    const copied = document.execCommand("copy");
    holder.remove();
    return copied;
  }
}
