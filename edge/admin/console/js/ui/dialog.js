import { h, render } from "../lib/dom.js";
import { messageOf } from "../lib/http.js";
import { focusHeading } from "../lib/screen.js";
import { button, form } from "./controls.js";
import { notice } from "./parts.js";
import { toast } from "./toast.js";

/**
 * @import { View } from "../lib/dom.js"
 *
 * @typedef {object} Question
 * @property {string} title
 * @property {View | (() => View)} body
 * @property {string} verb for the button that goes ahead
 * @property {boolean} [danger]
 * @property {() => string | false} [obstacle] why it cannot go ahead yet
 * @property {(values: FormData) => Promise<View>} run does it, and says what was done
 */

/** Makes an empty dialog, which lasts until it is closed or the page is left. */
function newDialog() {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const close = () => dialog.close();
  dialog.setAttribute("aria-labelledby", "dialog-title");
  dialog.setAttribute("aria-describedby", "dialog-body");
  addEventListener("hashchange", close);
  dialog.onclose = () => {
    removeEventListener("hashchange", close);
    dialog.remove();
    if (document.activeElement === document.body) focusHeading();
  };
  return { dialog, close };
}

/**
 * @param {string} title
 * @param {View} body
 * @param {View[]} buttons
 */
function layout(title, body, ...buttons) {
  return [
    h("h2", { id: "dialog-title" }, title),
    h("div.stack", { id: "dialog-body" }, body),
    h("div.row.end", null, buttons),
  ];
}

/**
 * Shows something until it is dismissed.
 * @param {string} title
 * @param {View} body
 */
export function tell(title, body) {
  const { dialog, close } = newDialog();
  render(dialog, h("div.stack", null, layout(title, body, button("Close", close))));
  dialog.showModal();
}

/**
 * Asks before an action. If the action fails, the dialog stays and says why.
 * The focus starts on the first field, or else on Cancel.
 * @param {Question} question
 * @returns {() => void} draws it again, for a body that changes
 */
export function ask({ title, body, verb, danger, obstacle, run }) {
  const { dialog, close } = newDialog();
  let busy = false;
  let failure = "";

  /** @param {FormData} values */
  async function submit(values) {
    busy = true;
    failure = "";
    draw();
    try {
      toast("good", await run(values));
      close();
    } catch (error) {
      failure = messageOf(error);
      if (!dialog.open) toast("bad", failure);
    }
    busy = false;
    draw();
  }

  function draw() {
    const content = [
      typeof body === "function" ? body() : body,
      failure && h("div", { role: "alert" }, notice("bad", failure)),
    ];
    const options = { kind: danger ? "primary danger" : "primary", obstacle: busy ? "Working…" : obstacle?.() };
    render(dialog, form(submit, layout(title, content, button("Cancel", close), button(verb, "submit", options))));
  }

  draw();
  dialog.showModal();
  return draw;
}
