// What stands in for data that is late, missing or out of reach.

import { h } from "../lib/dom.js";
import { failedWith } from "../lib/http.js";
import { button } from "./controls.js";
import { icon } from "./icon.js";
import { notice, paragraph } from "./parts.js";

/**
 * @param {IconName} picture
 * @param {string} title
 * @param {View} text
 * @param {View} [next] what to do about it
 */
export function emptyState(picture, title, text, next) {
	const tone = picture === "bad" || picture === "good" ? picture : "quiet";
	return h("div.state", { class: tone }, icon(picture), h("h2", null, title), paragraph(text), next);
}

export function skeleton() {
	const bars = Array.from({ length: 5 }, () => h("div"));
	return h("div.skeleton", { role: "status" }, h("span.unseen", null, "Loading"), bars);
}

/**
 * Shows polled data once there is any. After a failure the last of it stays.
 * @template T
 * @param {Polled<T>} polled
 * @param {(data: T) => View} view
 * @param {(state: View) => View} [frame] goes around what is shown in its stead
 * @returns {View}
 */
export function loaded({ data, error, refresh }, view, frame = (state) => state) {
	if (data === undefined) {
		const retry = button("Try again", refresh);
		return frame(error ? emptyState("bad", "This could not be loaded", error.message, retry) : skeleton());
	}
	// The frame around the page already says so when the gateway is away.
	const problem = error && !failedWith(error, "unreachable") && notice("bad", "This is out of date", error.message);
	return [problem, view(data)];
}

/** @param {View} state */
export const inCard = (state) => h("section.card", null, state);
