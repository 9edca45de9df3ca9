// A session's subscriptions, and adding, editing and deleting them.

import * as api from "../api.js";
import { h } from "../lib/dom.js";

import { redraw } from "../lib/screen.js";
import { button, checkbox, field, input, qosField, select } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { icon } from "../ui/icon.js";
import { rangePager } from "../ui/pager.js";
import { card, literal, muted, paragraph } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { obstacleTo } from "./session-actions.js";
import { sharedBacklog, sharedWarning } from "./session-parts.js";

/** @import { Subscription } from "../../api-types.js" */

const PAGE_SIZE = 50;
const IDENTIFIER_MAX = 268_435_455;
const RETAIN_HANDLING = ["0: always send", "1: send if new", "2: never send"];

/** @type {Subscription} */
const BLANK = { filter: "", qos: 1, no_local: false, retain_as_published: false, retain_handling: 0, identifier: 0 };

/** @param {boolean} on */
const flag = (on) => (on ? "Yes" : muted("No"));

/**
 * @param {Session} session
 * @param {Subscription[]} subscriptions
 * @param {{ offset: number }} paging which the card changes
 * @param {Refresh} refresh
 */
export function subscriptionsCard(session, subscriptions, paging, refresh) {
	const total = subscriptions.length;
	if (paging.offset >= total) paging.offset = 0;
	const shown = subscriptions.slice(paging.offset, paging.offset + PAGE_SIZE);
	/** @param {number} offset */
	function turnTo(offset) {
		paging.offset = offset;
		redraw();
	}

	const id = session.client_id;
	const obstacle = obstacleTo(session, "subscribe");
	const add = button([icon("add"), "Add"], () => edit(id, BLANK, refresh), { name: "Add a subscription", obstacle });

	/** @param {Subscription} s */
	const buttons = (s) => [
		button("Edit", () => edit(id, s, refresh), { name: `Edit ${s.filter}`, obstacle }),
		button("Delete", () => askToDelete(id, s, refresh), {
			name: `Delete ${s.filter}`,
			kind: "danger",
			obstacle,
		}),
	];
	const list = table("Subscriptions", shown, (s) => s.filter, [
		{ name: "Filter", kind: "wide", cell: (s) => literal(s.filter) },
		{ name: "QoS", cell: (s) => `${s.qos}` },
		{ name: "No Local", cell: (s) => flag(s.no_local) },
		{ name: "Retain As Published", cell: (s) => flag(s.retain_as_published) },
		{ name: "Retain Handling", cell: (s) => RETAIN_HANDLING[s.retain_handling] },
		{ name: "Identifier", cell: (s) => (s.identifier ? `${s.identifier}` : muted("None")) },
		{ name: "Actions", kind: "actions", cell: buttons },
	]);
	return card(
		{ title: "Subscriptions", aside: add },
		total ? list : paragraph(muted("It has none, so it receives nothing.")),
		total > PAGE_SIZE && rangePager(paging.offset, PAGE_SIZE, total, turnTo),
	);
}

/**
 * @param {string} id
 * @param {Subscription} before
 * @param {Refresh} refresh
 */
function edit(id, before, refresh) {
	const shared = sharedBacklog([before]);
	ask({
		title: before.filter ? "Edit subscription" : "Add a subscription",
		body: [fields(before), shared > 0 && [paragraph("If you change the filter:"), sharedWarning(shared)]],
		verb: "Save",
		async run(values) {
			const after = subscriptionIn(values);
			// A field drops line breaks, which a filter may have.
			if (after.filter === before.filter.replace(/[\r\n]/g, "")) after.filter = before.filter;
			const how = before.filter ? { replaces: before.filter, discard_shared: shared > 0 } : { create: true };
			await api.subscribe({ client_id: id, ...after, ...how });
			await refresh();
			return ["Saved the subscription to ", literal(after.filter), "."];
		},
	});
}

/** @param {Subscription} s */
function fields(s) {
	const identifier = { type: "number", name: "identifier", min: 1, max: IDENTIFIER_MAX, placeholder: "None" };
	return [
		field("Filter", input({ name: "filter", value: s.filter, required: true }), "+ matches one level, # all the rest."),
		h(
			"div.fields",
			null,
			qosField(s.qos, 2),
			field("Retain Handling", select({ name: "retain_handling" }, [...RETAIN_HANDLING.entries()], s.retain_handling)),
		),
		field("Subscription identifier", input({ ...identifier, value: s.identifier || undefined })),
		checkbox({ name: "no_local", checked: s.no_local }, "No Local", "Leave out what this client publishes itself."),
		checkbox(
			{ name: "retain_as_published", checked: s.retain_as_published },
			"Retain As Published",
			"Keep the retain flag on forwarded messages.",
		),
	];
}

/**
 * @param {FormData} values
 * @returns {Subscription}
 */
function subscriptionIn(values) {
	return {
		filter: `${values.get("filter")}`,
		qos: Number(values.get("qos")),
		no_local: values.has("no_local"),
		retain_as_published: values.has("retain_as_published"),
		retain_handling: Number(values.get("retain_handling")),
		identifier: Number(values.get("identifier")),
	};
}

/**
 * @param {string} id
 * @param {Subscription} subscription
 * @param {Refresh} refresh
 */
function askToDelete(id, subscription, refresh) {
	const [filter, shared] = [subscription.filter, sharedBacklog([subscription])];
	ask({
		title: "Delete this subscription?",
		body: [
			paragraph(literal(id), " stops receiving ", literal(filter), ", and is not told. Its own queue stays."),
			sharedWarning(shared),
		],
		verb: "Delete",
		danger: true,
		async run() {
			await api.unsubscribe(id, filter, shared > 0);
			await refresh();
			return ["Deleted the subscription to ", literal(filter), "."];
		},
	});
}
