import { h, render } from "../lib/dom.js";
import { messageOf } from "../lib/http.js";
import { focusHeading } from "../lib/screen.js";
import { button, form } from "./controls.js";
import { notice } from "./parts.js";
import { toast } from "./toast.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {View | (() => View)} body
 * @property {string} verb for the button that goes ahead
 * @property {boolean} [danger]
 * @property {() => string | false} [obstacle] why it cannot go ahead yet
 * @property {(values: FormData) => Promise<View>} run does it, and says what was done
 */

/** A preview that loads past a turn is stale. */
let turns = 0;

/** Closes the dialog of a page that is being left. */
export function closeDialogs() {
	turns++;
	for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function newDialog() {
	const dialog = document.body.appendChild(document.createElement("dialog"));
	const close = () => dialog.close();
	dialog.setAttribute("aria-labelledby", "dialog-title");
	dialog.setAttribute("aria-describedby", "dialog-body");
	dialog.onclose = () => {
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
 * The focus starts on the first field, or else on Cancel, which is withdrawn
 * once the action has begun.
 * @param {Question} question
 * @returns {() => void} draws it again, for a body that changes
 */
export function ask({ title, body, verb, danger, obstacle, run }) {
	const { dialog, close } = newDialog();
	let busy = false;
	let failure = "";
	dialog.addEventListener("keydown", (event) => busy && event.key === "Escape" && event.preventDefault());
	dialog.addEventListener("cancel", (event) => busy && event.preventDefault());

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
		const cancel = button("Cancel", close, { obstacle: busy && "The change is under way, and cannot be called back." });
		render(dialog, form(submit, layout(title, content, cancel, button(verb, "submit", options))));
	}

	draw();
	dialog.showModal();
	return draw;
}

/**
 * Asks about what a preview found. The question passes the preview's as_of on,
 * so that the broker leaves alone whatever has come since.
 * @template T
 * @param {Promise<T>} preview
 * @param {(found: T) => Question} question
 */
export async function askAfter(preview, question) {
	const turn = ++turns;
	try {
		const found = await preview;
		if (turn === turns) ask(question(found));
	} catch (error) {
		toast("bad", messageOf(error));
	}
}
