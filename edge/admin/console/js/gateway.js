// The gateway's status, which the frame and most pages show, and its clock.

import { noteLoginEnded } from "./access.js";
import * as api from "./api.js";
import { duration } from "./lib/format.js";
import { failedWith } from "./lib/http.js";
import { poll } from "./lib/poll.js";

/**
 * @typedef {object} Visit one stay on a page
 * @property {URLSearchParams} params
 * @property {AbortSignal} signal aborted on leaving
 * @property {Polled<Status>} status
 *
 * @typedef {(visit: Visit) => () => View} Page starts a visit, and returns how to draw it
 */

export const REFRESH_MS = 2000;

// A gateway without a clock battery can be days off, so ages go by its clock.
let clockAheadMs = 0;
// Ages stand still at the last answer while the gateway gives none.
let answeredAtMs = 0;
let answering = true;

/** @param {AbortSignal} signal */
export function followStatus(signal) {
	return poll(signal, REFRESH_MS, async (round) => {
		try {
			const status = await api.status(round);
			answeredAtMs = Date.parse(status.time);
			clockAheadMs = answeredAtMs - Date.now();
			answering = true;
			return status;
		} catch (error) {
			if (!round.aborted) answering = false;
			if (failedWith(error, "unauthorized")) noteLoginEnded();
			throw error;
		}
	});
}

const nowMs = () => (answering ? Date.now() + clockAheadMs : answeredAtMs);

/** @param {string} time */
const secondsSince = (time) => Math.trunc((nowMs() - Date.parse(time)) / 1000);

/** @param {string} time */
export const since = (time) => duration(secondsSince(time));

/** @param {string} time */
export const ago = (time) => (secondsSince(time) < 2 ? "just now" : `${since(time)} ago`);

/** @param {string} time */
export const until = (time) => `in ${duration(-secondsSince(time))}`;
