// The calls of the admin API that the console makes. ../../openapi.json describes them.

import { follow, get, post } from "./lib/http.js";

/**
 * @import * as Api from "../api-types.js"
 * @import { Query } from "./lib/router.js"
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

/** @type {() => Promise<Api.Reload>} */
export const reload = () => post("reload");

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.SessionPage>} */
export const sessions = (query, signal) => get("sessions", query, signal);

/** @type {(seconds: number, preview: boolean) => Promise<Api.Pruned>} */
export const prune = (seconds, preview) => post("sessions/prune", { offline_for_seconds: seconds, preview });

/** @type {(id: string, signal: AbortSignal) => Promise<Api.SessionDetail>} */
export const session = (id, signal) => get("session", { client_id: id }, signal);

/** @type {(id: string) => Promise<void>} */
export const disconnect = (id) => post("session/disconnect", { client_id: id });

/** @type {(id: string) => Promise<Api.Count>} */
export const remove = (id) => post("session/remove", { client_id: id });

/** @type {(id: string) => Promise<Api.Count>} */
export const purge = (id) => post("session/purge", { client_id: id });

/** @type {(id: string) => Promise<void>} */
export const resetCounters = (id) => post("session/reset-counters", { client_id: id });

/** @type {(id: string, subscription: Api.Subscription, replaces?: string) => Promise<void>} */
export const subscribe = (id, subscription, replaces) =>
  post("session/subscribe", { client_id: id, ...subscription, replaces });

/** @type {(id: string, filter: string) => Promise<void>} */
export const unsubscribe = (id, filter) => post("session/unsubscribe", { client_id: id, filter });

/** @type {(name: string, limit: number, signal: AbortSignal) => Promise<Api.DeadLetter[]>} */
export const deadLetters = (name, limit, signal) => get("bridges/dead-letters", { name, limit }, signal);

/** @type {(name: string) => Promise<Api.Count>} */
export const retryDeadLetters = (name) => post("bridges/dead-letters/retry", { name });

/** @type {(name: string) => Promise<Api.Count>} */
export const clearDeadLetters = (name) => post("bridges/dead-letters/clear", { name });

/** @type {(query: Query, signal: AbortSignal) => Promise<Api.RetainedPage>} */
export const retained = (query, signal) => get("retained", query, signal);

/** @type {(filter: string, preview: boolean) => Promise<Api.Count>} */
export const deleteRetained = (filter, preview) => post("retained/delete", { filter, preview });

/** @type {(message: { topic: string, payload: string, qos: number, retain: boolean }) => Promise<void>} */
export const publish = (message) => post("publish", message);

/**
 * Follows what is published from now on, until that fails.
 * @param {string} filter
 * @param {AbortSignal} signal
 * @param {{ ready(): void, message(message: Api.Message): void, dropped(total: Api.Count): void }} on
 */
export function watch(filter, signal, on) {
  return follow("watch", { filter, retained: "false" }, signal, (event, data) => {
    if (event === "ready" || event === "message" || event === "dropped") on[event](JSON.parse(data));
  });
}
