// Who is logged in, and so what the pages may offer.

import * as api from "./api.js";
import { failedWith, messageOf, useKey } from "./lib/http.js";
import { redraw } from "./lib/screen.js";

/**
 * @import { Login } from "../api-types.js"
 * @typedef {{ state: "checking" } | { state: "unreachable" } | { state: "out", why?: string }
 *   | { state: "in", login: Login }} Access
 */

const RETRY_MS = 3000;

/** @type {Access} */
export let access = { state: "checking" };

let changed = () => {};

/** @param {() => void} listener */
export function onAccessChange(listener) {
	changed = listener;
}

/** @param {Access} next */
function become(next) {
	access = next;
	changed();
	redraw();
}

/**
 * Logs in with a token, or else with the cookie from an earlier visit. It keeps
 * trying while the gateway does not answer.
 * @param {string} [token]
 */
export async function logIn(token) {
	try {
		const login = await (token ? api.logIn(token) : api.currentLogin(new AbortController().signal));
		if (login.key) useKey(login.key);
		become({ state: "in", login });
	} catch (error) {
		if (failedWith(error, "unreachable")) {
			become({ state: "unreachable" });
			retryWhenSeen(token);
		} else {
			become({ state: "out", why: token || !failedWith(error, "unauthorized") ? messageOf(error) : undefined });
		}
	}
}

/** @param {string} [token] */
function retryWhenSeen(token) {
	setTimeout(() => {
		if (access.state === "unreachable") (document.hidden ? retryWhenSeen : logIn)(token);
	}, RETRY_MS);
}

/** Without its key the cookie is of no use, so this works while the gateway does not answer. */
export function logOut() {
	api.logOut().catch(() => {});
	useKey("");
	become({ state: "out" });
}

export function noteLoginEnded() {
	become({ state: "out", why: "Your login has ended. Log in again." });
}

/** Says why nothing may be changed, if that is so. */
export function readOnly() {
	return access.state === "in" && access.login.role !== "admin" && "This login is read-only.";
}
