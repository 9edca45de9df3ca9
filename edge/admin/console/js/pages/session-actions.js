// What an operator can do to a session. The broker says which of it applies.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { plural } from "../lib/format.js";
import { button } from "../ui/controls.js";
import { ask, askAfter } from "../ui/dialog.js";
import { literal, paragraph } from "../ui/parts.js";
import { sharedBacklog, sharedWarning } from "./session-parts.js";

/** @import { SessionDetail } from "../../api-types.js" */

/**
 * Says why an action is not possible now, if it is not.
 * @param {Session} session
 * @param {Session["actions"][number]} action
 */
export function obstacleTo(session, action) {
	if (readOnly() || session.actions.includes(action)) return readOnly();
	if (session.credential === "internal") return "The broker manages this session itself.";
	if (action === "disconnect") return "Only a connected client can be disconnected.";
	if (action === "remove") return "Disconnect the client before removing its session.";
	return "That is not possible for this session now.";
}

/**
 * @param {SessionDetail} detail
 * @param {Refresh} refresh
 * @param {string} list where to go once the session is no more
 */
export function sessionButtons({ session, subscriptions }, refresh, list) {
	const shared = sharedBacklog(subscriptions);
	const leave = async () => location.replace(list);
	const afterDisconnect = session.expiry_seconds === 0 ? leave : refresh;
	return [
		button("Disconnect", () => askToDisconnect(session, shared, afterDisconnect), {
			obstacle: obstacleTo(session, "disconnect"),
		}),
		button("Purge queue", () => askToPurge(session, refresh), {
			kind: "danger",
			obstacle: obstacleTo(session, "purge") || (!session.queued_messages && "The queue is empty."),
		}),
		button("Remove", () => askToRemove(session, leave), {
			kind: "danger",
			obstacle: obstacleTo(session, "remove"),
		}),
	];
}

/**
 * @param {Session} session
 * @param {Refresh} refresh
 */
export function resetButton(session, refresh) {
	const askToReset = () =>
		ask({
			title: "Reset the counters?",
			body: paragraph("The publish and drop counters of ", literal(session.client_id), " start again from zero."),
			verb: "Reset",
			danger: true,
			async run() {
				await api.resetCounters(session.client_id);
				await refresh();
				return "The counters were reset.";
			},
		});
	return button("Reset", askToReset, { name: "Reset the counters", obstacle: obstacleTo(session, "reset") });
}

/**
 * @param {Session} session
 * @param {number} shared what shared subscriptions would lose with the session
 * @param {Refresh} then
 */
function askToDisconnect({ client_id: id, expiry_seconds: expiry, will_topic: will }, shared, then) {
	ask({
		title: "Disconnect this client?",
		body: [
			paragraph(
				literal(id),
				" may connect again by itself. ",
				expiry === 0 ? "Its session ends with the connection, queue and all." : "Its session and queue stay.",
				will && [" Its will is published on ", literal(will), "."],
			),
			expiry === 0 && sharedWarning(shared),
		],
		verb: "Disconnect",
		danger: true,
		async run() {
			await api.disconnect(id);
			await then();
			return ["Disconnected ", literal(id), "."];
		},
	});
}

/**
 * @param {Session} session
 * @param {Refresh} then
 */
function askToPurge({ client_id: id }, then) {
	askAfter(api.purge(id, { preview: true }), ({ count, as_of }) => ({
		title: `Purge ${plural(count, "message")}?`,
		body: paragraph(literal(id), " will never get them. What arrives from now on stays. This cannot be undone."),
		verb: "Purge",
		danger: true,
		async run() {
			const purged = await api.purge(id, { as_of });
			await then();
			return `Purged ${plural(purged.count, "message")}.`;
		},
	}));
}

/**
 * @param {Session} session
 * @param {Refresh} then
 */
function askToRemove({ client_id: id, subscription_count: subscriptions }, then) {
	askAfter(api.remove(id, { preview: true }), ({ count, shared_messages: shared = 0, as_of }) => ({
		title: "Remove this session?",
		body: [
			paragraph(
				literal(id),
				` loses ${plural(subscriptions, "subscription")} and its whole queue, now ${plural(count, "message")}.`,
				" This cannot be undone.",
			),
			sharedWarning(shared),
		],
		verb: "Remove",
		danger: true,
		async run() {
			const removed = await api.remove(id, { as_of });
			await then();
			return ["Removed ", literal(id), ` with ${plural(removed.count, "message")}.`];
		},
	}));
}
