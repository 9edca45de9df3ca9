// How a session is named and summed up, wherever it appears.

import { plural } from "../lib/format.js";
import { href } from "../lib/router.js";
import { badge, link, literal, notice } from "../ui/parts.js";

/** @import { Subscription } from "../../api-types.js" */

const LISTED_CHARACTERS = 200; // an id may have 65,535

/** @param {Session} session */
export function sessionLink({ client_id: id }) {
	return link(href("session", { id }), literal(id.slice(0, LISTED_CHARACTERS)), id.length > LISTED_CHARACTERS && "…");
}

/** @param {Session} session */
export function stateBadge({ client_id: id, connected, paused }) {
	if (paused && id.endsWith("/dead-letters")) return badge("quiet", "Set aside");
	if (paused) return badge("warn", "Paused");
	return connected ? badge("good", "Connected") : badge("quiet", "Offline");
}

/**
 * Counts what shared subscriptions would lose with these, their last members.
 * @param {Subscription[]} subscriptions
 */
export const sharedBacklog = (subscriptions) => subscriptions.reduce((sum, s) => sum + (s.shared_backlog ?? 0), 0);

/** @param {number} messages */
export function sharedWarning(messages) {
	const loss = `A shared subscription ends with its last member, and its whole queue too, now ${plural(messages, "message")}.`;
	return messages > 0 && notice("warn", loss);
}
