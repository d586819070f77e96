// For parts of a page that are given their values every second.
import { fill } from "./dom.js";

/**
 * Returns a function that keeps one child for each item, and rebuilds only those whose item has changed. The others keep
 * a selection or the focus, and are not read out again.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => HTMLElement} build
 * @returns {(items: Item[]) => void}
 */
export function keepList(parent, build) {
  /** @type {string[]} */
  let shown = [];
  fill(parent);
  return (items) => {
    const wanted = items.map((item) => JSON.stringify(item));
    while (parent.children.length > items.length) parent.lastElementChild?.remove();
    items.forEach((item, i) => {
      if (i >= shown.length) parent.append(build(item));
      else if (wanted[i] !== shown[i]) parent.children[i].replaceWith(build(item));
    });
    shown = wanted;
  };
}
