// One session: its connection, queue, subscriptions and counters.

import * as api from "../api.js";
import { ago, REFRESH_MS, until } from "../gateway.js";
import { bytes, count, dateTime, duration, label, plural } from "../lib/format.js";
import { failedWith } from "../lib/http.js";
import { poll } from "../lib/poll.js";
import { href } from "../lib/router.js";
import {
	amount,
	backLink,
	card,
	columns,
	drops,
	facts,
	figures,
	literal,
	pageHeader,
	paragraph,
	small,
} from "../ui/parts.js";
import { emptyState, inCard, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";
import { resetButton, sessionButtons } from "./session-actions.js";
import { stateBadge } from "./session-parts.js";
import { lastCriteria } from "./sessions.js";
import { subscriptionsCard } from "./subscriptions.js";

/** @import { SessionDetail } from "../../api-types.js" */

/** @type {Page} */
export function sessionPage({ params, signal }) {
	const id = params.get("id") ?? "";
	const list = href("sessions", lastCriteria);
	const paging = { offset: 0 };
	const detail = poll(signal, REFRESH_MS, (round) => api.session(id, round));

	/** @param {SessionDetail} data */
	const content = ({ session, subscriptions }) => [
		card({}, queue(session)),
		columns(card({ title: "Connection" }, connection(session)), card({ title: "Session" }, lifetime(session))),
		session.type === "shared"
			? membersCard(session)
			: subscriptionsCard(session, subscriptions, paging, detail.refresh),
		columns(
			card({ title: "Publish counters", aside: resetButton(session, detail.refresh) }, counters(session)),
			card({ title: "Dropped" }, drops(session.dropped)),
		),
	];

	return () => {
		const gone = failedWith(detail.error, "not_found");
		const shown = gone ? undefined : detail.data;
		const session = shown?.session;
		return [
			backLink(list, "Sessions"),
			pageHeader(
				literal(id),
				session && [stateBadge(session), ` · ${label(session.type)}`],
				shown && sessionButtons(shown, detail.refresh, list),
			),
			gone ? inCard(absence()) : loaded(detail, content, inCard),
		];
	};
}

function absence() {
	const why = "It ended with its connection, expired or was removed. It will show here if the client comes back.";
	return emptyState("sessions", "There is no such session", why);
}

/** @param {Session} session */
function queue({ queued_messages, queued_bytes, max_queued_bytes, inflight, oldest_age_seconds: age }) {
	return figures(
		{ name: "Queued", value: count(queued_messages), note: "with those in flight" },
		{ name: "In flight", value: count(inflight), note: "sent, not acknowledged" },
		{ name: "Queue size", value: bytes(queued_bytes), note: !!max_queued_bytes && `of ${bytes(max_queued_bytes)}` },
		{ name: "Oldest message", value: age === undefined ? "–" : duration(age) },
	);
}

/**
 * @param {string | undefined} time
 * @param {(time: string) => string} relative
 */
const moment = (time, relative) => time && [dateTime(time), small(relative(time))];

/** @param {Session} session */
function connection(session) {
	const networked = session.credential !== "internal";
	return facts({
		Address: networked ? (session.address ?? "Not known") : "Inside the broker",
		Credential: networked && credential(session),
		"MQTT version": session.mqtt_version,
		"Keep-alive": networked && (session.keep_alive_seconds ? duration(session.keep_alive_seconds) : "None"),
		"Connected at": moment(session.connected_at, ago),
		"Disconnected at": moment(session.disconnected_at, ago),
		"Will topic": session.will_topic && literal(session.will_topic),
	});
}

/** @param {Session} session */
function credential({ credential: proof, user }) {
	if (proof === "anonymous") return ["Anonymous", user && small("claims to be ", literal(user))];
	return [literal(user ?? ""), small(`by ${proof}`)];
}

/** @param {Session} session */
function lifetime(session) {
	return facts({
		Node: session.node_id,
		Type: label(session.type),
		"Clean start": session.clean_start ? "Yes" : "No",
		"Survives a restart": session.persistent ? "Yes" : "No",
		"Expiry interval": expiryInterval(session),
		Ends: moment(session.ends_at, until) ?? ending(session),
	});
}

/** @param {Session} session */
function expiryInterval({ expiry_seconds: asked, max_expiry_seconds: cap }) {
	const wish = asked === undefined ? "Never" : duration(asked);
	if (cap === undefined) return wish;
	return [duration(cap), small(`by sessions.max_expiry; the client asked for: ${wish.toLowerCase()}`)];
}

/** @param {Session} session that is a shared subscription's queue */
function membersCard({ client_id: id, members = 0 }) {
	return card(
		{ title: "Shared subscription" },
		paragraph(
			"It receives what matches ",
			literal(id.split("/").slice(2).join("/")),
			`, for ${plural(members, "member")}. Each message goes to one of them.`,
		),
	);
}

/** @param {Session} session that has no time set for its end */
function ending({ connected, expiry_seconds: expiry }) {
	if (!connected) return "Never";
	return expiry === 0 ? "With its connection" : "Not while it is connected";
}

/** @param {Session} session */
function counters({ received, sent }) {
	const rows = [
		{ name: "Received", ...received },
		{ name: "Sent", ...sent },
	];
	return table("Publish counters", rows, (counts) => counts.name, [
		{ name: "Broker", cell: (counts) => counts.name },
		{ name: "QoS 0", kind: "number", cell: (counts) => amount(counts.qos0) },
		{ name: "QoS 1", kind: "number", cell: (counts) => amount(counts.qos1) },
		{ name: "QoS 2", kind: "number", cell: (counts) => amount(counts.qos2) },
		{ name: "Total", kind: "number", cell: (counts) => amount(counts.total) },
	]);
}
