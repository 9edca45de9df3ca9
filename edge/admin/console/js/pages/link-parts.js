// The state of a bridge, a serial port or a Modbus unit.

import { since } from "../gateway.js";
import { count, label, sentence } from "../lib/format.js";
import { STATE_TONES } from "../troubles.js";
import { badge, muted, notice, row } from "../ui/parts.js";

/** @typedef {{ state: keyof typeof STATE_TONES, since: string, cause?: string, cure?: string, dead_letters?: number }} Link */

/** @param {Link} link */
export function linkBadge({ state, dead_letters: dead = 0 }) {
	const tone = STATE_TONES[state];
	return dead
		? badge(tone === "bad" ? tone : "warn", `${label(state)}, ${count(dead)} set aside`)
		: badge(tone, label(state));
}

/** @param {Link} link */
export const stateSince = (link) => row(linkBadge(link), muted(`for ${since(link.since)}`));

/** @param {Link} link */
export function causeNotice({ state, cause, cure = "" }) {
	return cause && notice(STATE_TONES[state] === "bad" ? "bad" : "warn", sentence(cause), sentence(cure));
}
