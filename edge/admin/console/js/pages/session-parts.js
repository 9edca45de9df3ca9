// How a session is named and summed up, wherever it appears.

import { href } from "../lib/router.js";
import { badge, link, literal } from "../ui/parts.js";

/** @import { Session } from "../../api-types.js" */

/** @param {Session} session */
export const sessionLink = ({ client_id: id }) => link(href("session", { id }), literal(id));

/** @param {Session} session */
export function stateBadge({ connected, paused }) {
  if (paused) return badge("warn", "Paused");
  return connected ? badge("good", "Connected") : badge("quiet", "Offline");
}
