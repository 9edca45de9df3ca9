// Who is logged in, and so what the pages may offer.

import * as api from "./api.js";
import { failedWith, messageOf } from "./lib/http.js";
import { redraw } from "./lib/screen.js";
import { keep, recall } from "./lib/storage.js";

/**
 * @import { Login } from "../api-types.js"
 * @typedef {{ state: "checking" } | { state: "unreachable" } | { state: "out", why?: string }
 *   | { state: "in", login: Login }} Access
 */

const RETRY_MS = 3000;
// Only the gateway can end a login, so a logout that it has not heard of is owed to it.
const LOGOUT_OWED = "limpet-logout";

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
    await settleLogout();
    const login = await (token ? api.logIn(token) : api.currentLogin(new AbortController().signal));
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

export function logOut() {
  keep(LOGOUT_OWED, "yes");
  become({ state: "out" });
  insistOnLogout();
}

function insistOnLogout() {
  settleLogout().catch(() => setTimeout(insistOnLogout, RETRY_MS));
}

async function settleLogout() {
  if (!recall(LOGOUT_OWED)) return;
  await api.logOut();
  keep(LOGOUT_OWED, "");
}

export function noteLoginEnded() {
  become({ state: "out", why: "Your login has ended. Log in again." });
}

/** Says why nothing may be changed, if that is so. */
export function readOnly() {
  return access.state === "in" && access.login.role !== "admin" && "This login is read-only.";
}
