// What the two topic pages share: their header, filter box and test publish.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { h } from "../lib/dom.js";
import { dateTime, duration } from "../lib/format.js";
import { href } from "../lib/router.js";
import { button, checkbox, field, form, input, qosField, searchBox, textArea } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { literal, pageHeader, paragraph, row } from "../ui/parts.js";
import { viewButton } from "../ui/payload.js";

/** The last test message, to send again or vary. */
let draft = { topic: "", payload: "", qos: 1, retain: false };

/**
 * @param {"topics" | "live"} current
 * @param {string} filter
 * @param {() => unknown} [afterPublish]
 */
export function topicsHeader(current, filter, afterPublish) {
	/** @type {(page: string, name: string) => View} */
	const tab = (page, name) =>
		h("a", { href: href(page, { filter }), "aria-current": page === current && "page" }, name);
	return [
		pageHeader(
			"Topics",
			"Browse, watch and test.",
			button("Publish…", () => askToPublish(afterPublish), { kind: "primary", obstacle: readOnly() }),
		),
		h("nav.tabs", { "aria-label": "Topic views" }, tab("topics", "Retained values"), tab("live", "Live view")),
	];
}

/**
 * @param {{ filter: string, apply: (filter: string) => void, typed?: (filter: string) => void }} box
 * @param {View[]} buttons
 */
export function filterBar({ filter, apply, typed }, ...buttons) {
	/** @param {FieldEvent} event */
	const oninput = (event) => typed?.(event.currentTarget.value);
	return form(
		(values) => apply(`${values.get("filter")}`),
		row(
			searchBox("Filter, such as plant/#", { name: "filter", value: filter, oninput }),
			button("Apply", "submit"),
			buttons,
		),
	);
}

/**
 * @param {Message} listed
 * @param {() => Promise<Message | undefined>} [loadWhole]
 */
export const viewMessageButton = (listed, loadWhole) => viewButton(listed, details, loadWhole);

/** @param {Message} message */
function details(message) {
	const { expires_in_seconds: expiry, content_type: type, response_topic: response } = message;
	return {
		Received: dateTime(message.time),
		Retain: message.retain ? "Yes" : "No",
		"Expires in": expiry !== undefined && duration(expiry),
		"Content type": type && literal(type),
		"Response topic": response && literal(response),
		"User properties": message.user_properties?.map(({ key, value }) => paragraph(literal(key), " = ", literal(value))),
	};
}

/** @param {() => unknown} [then] */
function askToPublish(then) {
	ask({
		title: "Publish a test message",
		body: [
			field(
				"Topic",
				input({ name: "topic", value: draft.topic, required: true }),
				"Subscribers and bridges get it like any other message.",
			),
			field("Payload", textArea({ name: "payload" }, draft.payload)),
			qosField(draft.qos, 1),
			checkbox(
				{ name: "retain", checked: draft.retain },
				"Retain",
				"Replace the topic's retained value. An empty payload deletes it.",
			),
		],
		verb: "Publish",
		async run(values) {
			const [topic, payload] = [`${values.get("topic")}`, `${values.get("payload")}`];
			draft = { topic, payload, qos: Number(values.get("qos")), retain: values.has("retain") };
			await api.publish(draft);
			await then?.();
			return ["Published on ", literal(topic), "."];
		},
	});
}
