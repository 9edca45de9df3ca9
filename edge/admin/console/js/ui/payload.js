// Messages' payloads: a line of each in a table, and the rest on request.

import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { button } from "./controls.js";
import { tell } from "./dialog.js";
import { facts, literal, muted, small } from "./parts.js";

/**
 * @typedef {Pick<Message, "topic" | "payload" | "encoding" | "size" | "truncated">} Shown
 */

const PREVIEW_CHARACTERS = 80;

/** @param {Shown} message */
function textOf({ payload, encoding }) {
	if (encoding === "utf8") return payload;
	return Array.from(atob(payload), (byte) => byte.charCodeAt(0).toString(16).padStart(2, "0")).join(" ");
}

/** @param {Shown} message */
export function payloadPreview(message) {
	if (!message.size) return muted("Empty");
	const start = message.payload.slice(0, 4 * PREVIEW_CHARACTERS); // whole groups of base64
	const characters = [...textOf({ ...message, payload: start })];
	return [
		message.encoding !== "utf8" && muted("Binary: "),
		literal(characters.slice(0, PREVIEW_CHARACTERS).join("")),
		characters.length > PREVIEW_CHARACTERS && muted("…"),
	];
}

/**
 * @template {Shown} T
 * @param {T} listed
 * @param {(message: T) => Record<string, View>} details
 * @param {() => Promise<T | undefined>} [loadWhole] for a list that has only the start of it
 */
export function viewButton(listed, details, loadWhole) {
	async function show() {
		const whole = listed.truncated ? await loadWhole?.().catch(() => undefined) : listed;
		const message = whole ?? listed;
		tell("Message", [
			facts({ Topic: literal(message.topic), Size: bytes(message.size), ...details(message) }),
			message.size > 0 && h("pre", { dir: "ltr", tabindex: 0 }, textOf(message)),
			message.encoding !== "utf8" && small("This is not UTF-8, so it is shown in hexadecimal."),
			message.truncated && small("Only the start is shown: the rest could not be loaded."),
		]);
	}
	return button("View", show, { name: `View the message on ${listed.topic}` });
}
