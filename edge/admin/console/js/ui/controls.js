// Buttons and form fields. A field holds its own text: `value` is only where it starts.

import { h } from "../lib/dom.js";
import { icon } from "./icon.js";
import { toast } from "./toast.js";

/**
 * @import { Props } from "../lib/dom.js"
 * @typedef {Event & { currentTarget: HTMLInputElement }} FieldEvent
 * @typedef {[value: string | number, text: string][]} Choices
 */

const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

/**
 * A button with an obstacle stays within reach of the keyboard, and says why it does nothing.
 * @param {View} text
 * @param {(() => unknown) | "submit"} action
 * @param {{ kind?: string, name?: string, obstacle?: string | false }} [options]
 *   kind is primary, danger or both; name is for screen readers
 */
export function button(text, action, { kind, name, obstacle } = {}) {
	/** @param {Event} event */
	function onclick(event) {
		if (obstacle) {
			event.preventDefault();
			toast("info", obstacle);
		} else if (action !== "submit") {
			action();
		}
	}
	const type = action === "submit" ? "submit" : "button";
	return h(
		"button.button",
		{ type, class: kind, title: obstacle, "aria-label": name, "aria-disabled": !!obstacle, onclick },
		text,
	);
}

/**
 * @param {(values: FormData) => unknown} submit
 * @param {View[]} content
 */
export function form(submit, ...content) {
	/** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
	function onsubmit(event) {
		event.preventDefault();
		submit(new FormData(event.currentTarget));
	}
	return h("form.stack", { onsubmit }, content);
}

/**
 * @param {string} name
 * @param {View} control
 * @param {View} [hint]
 */
export const field = (name, control, hint) => h("label.field", null, name, control, hint && h("small", null, hint));

/** @param {Props} props */
export const input = (props) => h("input", { type: "text", ...VERBATIM, ...props });

/**
 * @param {Props} props
 * @param {string} text
 */
export const textArea = (props, text) => h("textarea", { rows: 4, ...VERBATIM, ...props }, text);

/**
 * @param {Props} props
 * @param {Choices} choices
 * @param {string | number} chosen
 */
export function select(props, choices, chosen) {
	const options = choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
	return h("select", props, options);
}

/**
 * @param {Props} props
 * @param {string} name
 * @param {string} hint
 */
export function checkbox(props, name, hint) {
	return h(
		"label.check",
		null,
		h("input", { type: "checkbox", ...props }),
		h("span", null, name, h("small", null, hint)),
	);
}

/**
 * The shell gives it the focus when "/" is pressed.
 * @param {string} name
 * @param {Props} props
 */
export function searchBox(name, props) {
	return h(
		"div.search",
		null,
		icon("search"),
		input({ type: "search", "aria-label": name, placeholder: name, ...props }),
	);
}

/**
 * @param {number} chosen
 * @param {number} highest
 */
export function qosField(chosen, highest) {
	/** @type {Choices} */
	const choices = [
		[0, "0: at most once"],
		[1, "1: at least once"],
		[2, "2: exactly once"],
	];
	return field("QoS", select({ name: "qos" }, choices.slice(0, highest + 1), chosen));
}
