// What needs an operator: the broker's alarms, and links that carry no data.

import { label } from "./lib/format.js";

/**
 * @import { Alarm, Bridge, SerialPort } from "../api-types.js"
 * @typedef {{ tone: "bad" | "warn", title: string, text: string, since: string, page?: string, clearable?: string }} Trouble
 */

/** @type {Record<Bridge["state"] | SerialPort["state"], Tone>} */
export const STATE_TONES = {
	up: "good",
	online: "good",
	connecting: "warn",
	starting: "quiet",
	paused: "warn",
	limited: "warn",
	silent: "warn",
	stale: "warn",
	garbled: "bad",
	down: "bad",
	offline: "bad",
};

/** The alarms that say that data is being lost, refused or set aside. */
const GRAVE =
	/^(loss|limit)\/|^storage\/(failing|stalled|low-disk|full|slow|damage)$|\/(dead-letters|hang-ups|hung|denied|too-large|dropping|refused)$/;

/**
 * Lists them, the grave ones first.
 * @param {Status} status
 */
export function troubles({ alarms, bridges, serial }) {
	// A port that is not online has an alarm too, which would say the same again.
	const said = serial.filter((port) => port.state !== "online").map((port) => `serial/${port.name}`);
	const all = [
		...alarms.filter((alarm) => !said.includes(alarm.name)).map(ofAlarm),
		...bridges.flatMap((bridge) => ofLink("Bridge", "bridges", bridge)),
		...serial.flatMap((port) => ofLink("Serial port", "serial", port)),
	];
	return all.sort((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}

/**
 * @param {Alarm} alarm
 * @returns {Trouble}
 */
function ofAlarm({ name, message, since, clearable }) {
	const [area = "", ...rest] = name.split("/");
	const page = area === "bridge" ? "bridges" : area === "serial" ? "serial" : undefined;
	const subject = page ? `${label(area)} ${rest.shift()}` : label(area);
	const title = [subject, rest.join(" ").replaceAll("-", " ")].filter(Boolean).join(": ");
	return {
		tone: GRAVE.test(name) ? "bad" : "warn",
		title,
		text: message,
		since,
		page,
		clearable: clearable ? name : undefined,
	};
}

/**
 * @param {string} kind
 * @param {string} page
 * @param {Bridge | SerialPort} link
 * @returns {Trouble[]}
 */
function ofLink(kind, page, { name, state, cause = "", since }) {
	const tone = STATE_TONES[state];
	if (tone !== "bad" && tone !== "warn") return [];
	return [{ tone, title: `${kind} ${name} is ${state}`, text: cause, since, page }];
}
