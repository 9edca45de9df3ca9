// The calls of the admin API that the console makes. ../../openapi.json describes them.

import { download, follow, get, post } from "./lib/http.js";

/**
 * @import * as Api from "../api-types.js"
 * @typedef {{ preview: true } | { as_of: string | undefined }} Scope a count, or the change that it previewed
 */

/** @type {(signal: AbortSignal) => Promise<Api.Login>} */
export const currentLogin = (signal) => get("login", {}, signal);

/** @type {(token: string) => Promise<Api.Login>} */
export const logIn = (token) => post("login", { token });

/** @type {() => Promise<void>} */
export const logOut = () => post("logout");

/** @type {(signal: AbortSignal) => Promise<Api.Status>} */
export const status = (signal) => get("status", {}, signal);

/** @type {(signal: AbortSignal) => Promise<{ samples: Api.Sample[] }>} */
export const samples = (signal) => get("history", {}, signal);

/** @type {(name: string) => Promise<Api.Count>} */
export const clearAlarm = (name) => post("alarms/clear", { name });

/** @type {() => Promise<Api.Reload>} */
export const reload = () => post("reload");

/** @type {() => Promise<Api.Reload>} */
export const revert = () => post("revert");

/** @type {(node: string) => Promise<void>} */
export const saveDiagnostics = (node) => download("diagnostics", `limpet-${node}.tar.gz`);

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.SessionPage>} */
export const sessions = (query, signal) => get("sessions", query, signal);

/** @type {(request: Api.PruneRequest) => Promise<Api.Pruned>} */
export const prune = (request) => post("sessions/prune", request);

/** @type {(id: string, signal: AbortSignal) => Promise<Api.SessionDetail>} */
export const session = (id, signal) => get("session", { client_id: id }, signal);

/** @type {(id: string) => Promise<void>} */
export const disconnect = (id) => post("session/disconnect", { client_id: id });

/** @type {(id: string, scope: Scope) => Promise<Api.Count>} */
export const remove = (id, scope) => post("session/remove", { client_id: id, ...scope });

/** @type {(id: string, scope: Scope) => Promise<Api.Count>} */
export const purge = (id, scope) => post("session/purge", { client_id: id, ...scope });

/** @type {(id: string) => Promise<void>} */
export const resetCounters = (id) => post("session/reset-counters", { client_id: id });

/** @type {(request: Api.SubscribeRequest) => Promise<void>} */
export const subscribe = (request) => post("session/subscribe", request);

/** @type {(id: string, filter: string, discardShared: boolean) => Promise<void>} */
export const unsubscribe = (id, filter, discardShared) =>
	post("session/unsubscribe", { client_id: id, filter, discard_shared: discardShared });

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.DeadLetter[]>} */
export const deadLetters = (query, signal) => get("bridges/dead-letters", query, signal);

/** @type {(request: Api.DeadLetterRequest) => Promise<Api.Count>} */
export const retryDeadLetters = (request) => post("bridges/dead-letters/retry", request);

/** @type {(request: Api.DeadLetterRequest) => Promise<Api.Count>} */
export const clearDeadLetters = (request) => post("bridges/dead-letters/clear", request);

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.RetainedPage>} */
export const retained = (query, signal) => get("retained", query, signal);

/** @type {(filter: string, scope: Scope) => Promise<Api.Count>} */
export const deleteRetained = (filter, scope) => post("retained/delete", { filter, ...scope });

/** @type {(message: { topic: string, payload: string, qos: number, retain: boolean }) => Promise<void>} */
export const publish = (message) => post("publish", message);

/**
 * Follows what is published from now on, until that fails.
 * @param {string} filter
 * @param {AbortSignal} signal
 * @param {{ ready(): void, message(message: Api.Message): void, dropped(total: Api.Count): void }} on
 */
export function watch(filter, signal, on) {
	return follow("watch", { filter, retained: "false", max_payload: "0" }, signal, (event, data) => {
		if (event === "ready" || event === "message" || event === "dropped") on[event](JSON.parse(data));
	});
}
