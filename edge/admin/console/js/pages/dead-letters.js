// The messages that a bridge's upstream would not take.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { count, duration, plural, sentence } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { href } from "../lib/router.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { pager } from "../ui/pager.js";
import { backLink, card, literal, pageHeader, paragraph } from "../ui/parts.js";
import { payloadPreview, viewButton } from "../ui/payload.js";
import { emptyState, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/** @import { DeadLetter } from "../../api-types.js" */

const LISTED_MAX = 100;
const REFRESH_MS = 10_000; // each listing reads the disk

/** @type {import("../gateway.js").Page} */
export function deadLettersPage({ params, signal, status }) {
  const name = params.get("bridge") ?? "";
  const letters = poll(signal, REFRESH_MS, (round) => api.deadLetters(name, LISTED_MAX, round));
  const refresh = () => Promise.all([letters.refresh(), status.refresh()]);

  return () => {
    const counted = status.data?.bridges.find((bridge) => bridge.name === name)?.dead_letters ?? 0;
    const total = Math.max(counted, letters.data?.length ?? 0);
    const obstacle = readOnly() || (!total && "There are no dead letters.");
    return [
      backLink(href("bridges"), "Bridges"),
      pageHeader(
        "Dead letters",
        ["Messages that the upstream of ", literal(name), " would not take, set aside so that the rest can flow."],
        button("Retry all", () => askToRetry(name, total, refresh), { obstacle }),
        button("Discard all", () => askToDiscard(name, total, refresh), { kind: "danger", obstacle }),
      ),
      card(
        {},
        loaded(letters, (listed) => list(listed, total)),
      ),
    ];
  };
}

/**
 * @param {DeadLetter[]} letters
 * @param {number} total
 */
function list(letters, total) {
  if (!letters.length) return emptyState("good", "No dead letters", "Nothing has been set aside.");
  /** @param {DeadLetter} letter */
  const details = (letter) => () => ({
    Reason: sentence(letter.reason),
    Age: duration(letter.age_seconds),
    Priority: `${letter.priority}`,
    Retain: letter.retain ? "Yes" : "No",
  });
  return [
    table("Dead letters", letters, (_, index) => index, [
      { name: "Topic", kind: "wide", cell: (letter) => literal(letter.topic) },
      { name: "Reason", kind: "wide", cell: (letter) => sentence(letter.reason) },
      { name: "Payload", kind: "wide payload", cell: payloadPreview },
      { name: "Age", kind: "number", cell: (letter) => duration(letter.age_seconds) },
      { name: "Actions", kind: "actions", cell: (letter) => viewButton(letter, details(letter)) },
    ]),
    pager(
      total > letters.length ? `The oldest ${letters.length} of ${count(total)}` : plural(total, "message"),
      false,
      false,
    ),
  ];
}

/**
 * @param {string} name
 * @param {number} total
 * @param {() => Promise<unknown>} refresh
 */
function askToRetry(name, total, refresh) {
  ask({
    title: `Retry ${plural(total, "message")}?`,
    body: paragraph("They go to the end of the spool. Any that are refused again come back here."),
    verb: "Retry",
    async run() {
      const moved = await api.retryDeadLetters(name);
      await refresh();
      return `Moved ${plural(moved.count, "message")} to the spool.`;
    },
  });
}

/**
 * @param {string} name
 * @param {number} total
 * @param {() => Promise<unknown>} refresh
 */
function askToDiscard(name, total, refresh) {
  ask({
    title: `Discard ${plural(total, "message")}?`,
    body: paragraph("They will never reach the upstream. This cannot be undone."),
    verb: "Discard",
    danger: true,
    async run() {
      const discarded = await api.clearDeadLetters(name);
      await refresh();
      return `Discarded ${plural(discarded.count, "message")}.`;
    },
  });
}
