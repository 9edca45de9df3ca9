// Whether data is flowing, and if not, why.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { since } from "../gateway.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, plural, rate, sentence } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { href } from "../lib/router.js";
import { troubles } from "../troubles.js";
import { button } from "../ui/controls.js";
import {
	card,
	columns,
	drops,
	figures,
	link,
	muted,
	notice,
	pageHeader,
	pairs,
	paragraph,
	totalOf,
} from "../ui/parts.js";
import { inCard, loaded } from "../ui/states.js";
import { toastError } from "../ui/toast.js";
import { linkBadge } from "./link-parts.js";
import { charts } from "./overview-charts.js";
import { configCard, limitsCard, storageCard } from "./overview-system.js";
import { sessionLink } from "./session-parts.js";

/** @import { SessionPage } from "../../api-types.js" */

const SAMPLE_MS = 5000;
const LARGEST_QUEUES = { queued: "true", sort: "queued_messages", limit: 5 };

/** @type {Page} */
export function overviewPage({ signal, status }) {
	const history = poll(signal, SAMPLE_MS, api.samples);
	const queues = poll(signal, SAMPLE_MS, (round) => api.sessions(LARGEST_QUEUES, round));

	/** @param {Status} now */
	const content = (now) => [
		h("div.notices", null, !status.error && verdict(now, status.refresh)),
		card({}, headline(now)),
		columns(loaded(history, ({ samples }) => charts(samples), inCard)),
		columns(
			storageCard(now),
			card(
				{ title: "Largest queues", aside: link(href("sessions", { sort: "queued_messages" }), "All sessions") },
				loaded(queues, largestQueues),
			),
			linksCard(now),
		),
		columns(
			limitsCard(now),
			card({ title: "Dropped" }, drops(now.messages.dropped)),
			configCard(now.reload, status.refresh),
		),
	];
	return () => [
		pageHeader(
			"Overview",
			status.data ? summary(status.data) : "Loading…",
			diagnosticsButton(status.data?.node_id ?? "gateway"),
		),
		loaded(status, content, inCard),
	];
}

/** @param {string} node */
function diagnosticsButton(node) {
	const save = () => api.saveDiagnostics(node).catch(toastError);
	return button("Download diagnostics", save, { obstacle: readOnly() });
}

/** @param {Status} status */
const summary = (status) => `${status.node_id} · up ${duration(status.uptime_seconds)} · version ${status.version}`;

/**
 * @param {Status} status
 * @param {Refresh} refresh
 */
function verdict(status, refresh) {
	const all = troubles(status);
	if (all.length) {
		return all.map((trouble) =>
			notice(
				trouble.tone,
				[trouble.title, " ", muted(`for ${since(trouble.since)}`)],
				sentence(trouble.text),
				trouble.clearable
					? clearButton(trouble.clearable, refresh)
					: trouble.page && link(href(trouble.page), "Details"),
			),
		);
	}
	if (status.rates.received > 0) return notice("good", "Data is flowing", "No alarm is raised.");
	const silence = status.messages.received.total ? "in the last few seconds" : "since the start";
	return notice("info", "All is quiet", `No alarm is raised, and no message has arrived ${silence}.`);
}

/**
 * @param {string} alarm
 * @param {Refresh} refresh
 */
function clearButton(alarm, refresh) {
	const clear = () => api.clearAlarm(alarm).then(refresh, toastError);
	return button("Clear", clear, { name: `Clear ${alarm}`, obstacle: readOnly() });
}

/** @param {Status} status */
function headline({ clients, messages, rates, backlog }) {
	return figures(
		{ name: "Connected", value: count(clients.connected), note: `${plural(clients.offline, "session")} offline` },
		{ name: "Received", value: rate(rates.received), note: `${count(messages.received.total)} in all` },
		{ name: "Sent", value: rate(rates.sent), note: `${count(messages.sent.total)} in all` },
		{
			name: "Backlog",
			value: count(backlog.messages),
			note: backlog.messages ? `oldest ${duration(backlog.oldest_age_seconds)}` : "nothing waits",
		},
		{
			name: "Dropped",
			value: rate(rates.dropped),
			note: `${count(totalOf(messages.dropped))} in all`,
			tone: rates.dropped > 0 && "warn",
		},
		{ name: "Refused", value: count(messages.refused), note: "since the start", tone: messages.refused > 0 && "warn" },
	);
}

/** @param {SessionPage} page */
function largestQueues({ sessions }) {
	if (!sessions.length) return paragraph(muted("Every queue is empty."));
	return pairs(
		sessions.map((session) => [
			sessionLink(session),
			[count(session.queued_messages), muted(` · ${bytes(session.queued_bytes)}`)],
		]),
	);
}

/** @param {Status} status */
function linksCard({ bridges, serial }) {
	const links = [
		...bridges.map((bridge) => ({ ...bridge, page: "bridges", kind: "bridge" })),
		...serial.map((port) => ({ ...port, page: "serial", kind: "serial" })),
	];
	return card(
		{ title: "Bridges and ports" },
		links.length
			? pairs(links.map((l) => [[link(href(l.page), l.name), ` · ${l.kind}`], linkBadge(l)]))
			: paragraph(muted("None is configured.")),
	);
}
