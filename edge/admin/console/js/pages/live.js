// Messages on a filter as they are published, the newest first.

import { h } from "../lib/dom.js";
import { bytes, count, plural, timeOfDay } from "../lib/format.js";
import { failedWith } from "../lib/http.js";
import { remember } from "../lib/router.js";
import { button } from "../ui/controls.js";
import { badge, card, literal, muted, notice, row } from "../ui/parts.js";
import { payloadPreview } from "../ui/payload.js";
import { emptyState } from "../ui/states.js";
import { table } from "../ui/table.js";
import { Feed } from "./live-feed.js";
import { filterBar, topicsHeader, viewMessageButton } from "./topic-parts.js";

/** @type {Page} */
export function livePage({ params, signal }) {
	const feed = new Feed(signal);
	feed.start(params.get("filter") ?? "");

	/** @param {string} filter */
	function apply(filter) {
		remember({ filter });
		feed.start(filter);
	}

	return () => [
		topicsHeader("live", feed.filter),
		card(
			{},
			filterBar(
				{ filter: feed.filter, apply },
				button(feed.paused ? "Resume" : "Pause", () => feed.togglePause()),
				button("Clear", () => feed.clear()),
			),
			failedWith(feed.error, "invalid") ? emptyState("bad", "That is not a filter", feed.error?.message) : stream(feed),
		),
	];
}

/** @param {Feed} feed */
function stream(feed) {
	const { messages, total, missed, error } = feed;
	const state = feed.paused
		? badge("quiet", "Paused")
		: feed.live
			? badge("good", "Live")
			: badge("warn", error ? "Lost; reconnecting" : "Connecting");
	return [
		row(
			h("span", { role: "status" }, state),
			literal(feed.filter || "#"),
			muted(
				`· ${plural(total, "message")}`,
				total > messages.length && `, the last ${messages.length} shown`,
				missed > 0 && `, ${count(missed)} missed by being slow`,
			),
		),
		error && !failedWith(error, "unreachable") && notice("bad", error.message),
		messages.length
			? list(messages)
			: emptyState(
					"overview",
					"Waiting for messages",
					"They appear here as they are published, while this tab is in view.",
				),
	];
}

/** @param {Feed["messages"]} messages */
function list(messages) {
	return table("Messages", messages, (message) => message.number, [
		{ name: "Topic", kind: "wide", cell: (message) => literal(message.topic) },
		{ name: "Payload", kind: "wide payload", cell: payloadPreview },
		{ name: "Size", kind: "number minor", cell: (message) => bytes(message.size) },
		{ name: "Received", kind: "number", cell: (message) => timeOfDay(message.time) },
		{ name: "Actions", kind: "actions", cell: (message) => viewMessageButton(message) },
	]);
}
