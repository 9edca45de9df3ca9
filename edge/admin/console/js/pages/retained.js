// The retained values under a filter.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { ago, REFRESH_MS } from "../gateway.js";
import { bytes, plural } from "../lib/format.js";
import { failedWith, messageOf } from "../lib/http.js";
import { poll } from "../lib/poll.js";
import { remember } from "../lib/router.js";
import { redraw } from "../lib/screen.js";
import { button } from "../ui/controls.js";
import { askAfter } from "../ui/dialog.js";
import { trailPager } from "../ui/pager.js";
import { card, code, literal, paragraph } from "../ui/parts.js";
import { payloadPreview } from "../ui/payload.js";
import { emptyState, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";
import { filterBar, topicsHeader, viewMessageButton } from "./topic-parts.js";

/** @import { RetainedPage } from "../../api-types.js" */

const PAGE_SIZE = 50;

/** Where the list was left: the topic that each page but the first comes after. */
let place = { filter: "", trail: /** @type {string[]} */ ([]) };

/** @type {Page} */
export function retainedPage({ params, signal }) {
	let filter = params.get("filter") ?? "";
	let typed = filter;
	let trail = place.filter === filter ? place.trail : [];
	const values = poll(signal, REFRESH_MS, (round) =>
		api.retained({ filter, after: trail.at(-1), limit: PAGE_SIZE }, round),
	);

	/** @param {string[]} pages */
	function turnTo(pages) {
		trail = pages;
		place = { filter, trail };
		values.refresh();
	}

	/** @param {string} text */
	function apply(text) {
		filter = text;
		values.data = values.error = undefined;
		remember({ filter });
		turnTo([]);
	}

	/** @param {RetainedPage} page */
	function results({ messages, next }) {
		if (!messages.length && !trail.length) return nothing(filter);
		return [
			list(messages, values.refresh, signal),
			trailPager(next || trail.length ? "" : plural(messages.length, "value"), trail, next, turnTo),
		];
	}

	/** @param {string} text */
	function onTyped(text) {
		typed = text;
		redraw();
	}

	// It goes by what the box shows, applied or not.
	function deleteMatching() {
		if (typed !== filter) apply(typed);
		askToDelete(filter || "#", () => turnTo([]));
	}

	return () => {
		const empty = typed === filter && !values.data?.messages.length;
		const obstacle = obstacleToDeleting(typed) || (empty && "Nothing matches.");
		const deleteAll = button("Delete matching…", deleteMatching, { kind: "danger", obstacle });
		return [
			topicsHeader("topics", filter, values.refresh),
			card(
				{},
				filterBar({ filter, apply, typed: onTyped }, deleteAll),
				failedWith(values.error, "invalid")
					? emptyState("bad", "That is not a filter", messageOf(values.error))
					: loaded(values, results),
			),
		];
	};
}

/** @param {string} filter */
function nothing(filter) {
	if (!filter)
		return emptyState("topics", "Nothing is retained", [
			"A message that is published with the retain flag stays here. The broker's own are under ",
			code("$SYS/#"),
			".",
		]);
	return emptyState("search", "No retained value matches", [
		"A filter matches whole levels: ",
		code("+"),
		" stands for one, and ",
		code("#"),
		" for all the rest.",
	]);
}

/** @param {string} filter */
const obstacleToDeleting = (filter) => readOnly() || (filter.startsWith("$SYS/") && "The broker's own topics stay.");

/**
 * @param {Message[]} messages
 * @param {() => unknown} refresh
 * @param {AbortSignal} signal
 */
function list(messages, refresh, signal) {
	/** @param {string} topic */
	const whole = async (topic) => (await api.retained({ filter: topic, max_payload: "0" }, signal)).messages[0];
	/** @param {Message} message */
	const buttons = (message) => [
		viewMessageButton(message, () => whole(message.topic)),
		button("Delete", () => askToDelete(message.topic, refresh), {
			name: `Delete ${message.topic}`,
			kind: "danger",
			obstacle: obstacleToDeleting(message.topic),
		}),
	];
	return table("Retained values", messages, (message) => message.topic, [
		{ name: "Topic", kind: "wide", cell: (message) => literal(message.topic) },
		{ name: "Payload", kind: "wide payload", cell: payloadPreview },
		{ name: "Size", kind: "number minor", cell: (message) => bytes(message.size) },
		{ name: "Updated", kind: "number", cell: (message) => ago(message.time) },
		{ name: "Actions", kind: "actions", cell: buttons },
	]);
}

/**
 * @param {string} filter
 * @param {() => unknown} refresh
 */
function askToDelete(filter, refresh) {
	askAfter(api.deleteRetained(filter, { preview: true }), ({ count, as_of }) => ({
		title: `Delete ${plural(count, "retained value")}?`,
		body: paragraph(
			"New subscribers will find nothing at ",
			literal(filter),
			", but for what is published from now on. Present ones are not told. This cannot be undone.",
		),
		verb: "Delete",
		danger: true,
		obstacle: () => !count && "Nothing matches.",
		async run() {
			const deleted = await api.deleteRetained(filter, { as_of });
			await refresh();
			const spared = count - deleted.count;
			return [`Deleted ${plural(deleted.count, "retained value")}.`, spared > 0 && ` ${spared} had changed meanwhile.`];
		},
	}));
}
