// The retained values under a filter.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { ago, REFRESH_MS } from "../gateway.js";
import { bytes, plural } from "../lib/format.js";
import { failedWith, messageOf } from "../lib/http.js";
import { poll } from "../lib/poll.js";
import { remember } from "../lib/router.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { pager } from "../ui/pager.js";
import { card, code, literal, paragraph } from "../ui/parts.js";
import { payloadPreview } from "../ui/payload.js";
import { emptyState, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";
import { toast } from "../ui/toast.js";
import { filterBar, topicsHeader, viewMessageButton } from "./topic-parts.js";

/** @import { Message, RetainedPage } from "../../api-types.js" */

const PAGE_SIZE = 50;

/** @type {import("../gateway.js").Page} */
export function retainedPage({ params, signal }) {
  let filter = params.get("filter") ?? "";
  /** @type {string[]} The topic that each page but the first comes after. */
  let trail = [];
  const values = poll(signal, REFRESH_MS, (round) =>
    api.retained({ filter, after: trail.at(-1), limit: PAGE_SIZE }, round),
  );

  /** @param {string[]} pages */
  function turnTo(pages) {
    trail = pages;
    values.refresh();
  }

  /** @param {string} text */
  function apply(text) {
    filter = text;
    values.data = values.error = undefined;
    remember({ filter });
    turnTo([]);
  }

  /** @param {RetainedPage} page */
  function results({ messages, next }) {
    if (!messages.length && !trail.length) return nothing(filter);
    return [
      list(messages, values.refresh),
      pager(
        next || trail.length ? `Page ${trail.length + 1}` : plural(messages.length, "value"),
        trail.length > 0 && (() => turnTo(trail.slice(0, -1))),
        !!next && (() => turnTo([...trail.filter((topic) => topic !== next), next])),
      ),
    ];
  }

  return () => {
    const obstacle = obstacleToDeleting(filter) || (!values.data?.messages.length && "Nothing matches.");
    const deleteAll = button("Delete matching…", () => askToDelete(filter || "#", () => turnTo([])), {
      kind: "danger",
      obstacle,
    });
    return [
      topicsHeader("topics", filter, values.refresh),
      card(
        {},
        filterBar(filter, apply, deleteAll),
        failedWith(values.error, "invalid")
          ? emptyState("bad", "That is not a filter", messageOf(values.error))
          : loaded(values, results),
      ),
    ];
  };
}

/** @param {string} filter */
function nothing(filter) {
  if (!filter)
    return emptyState("topics", "Nothing is retained", [
      "A message that is published with the retain flag stays here. The broker's own are under ",
      code("$SYS/#"),
      ".",
    ]);
  return emptyState("search", "No retained value matches", [
    "A filter matches whole levels: ",
    code("+"),
    " stands for one, and ",
    code("#"),
    " for all the rest.",
  ]);
}

/** @param {string} filter */
const obstacleToDeleting = (filter) => readOnly() || (filter.startsWith("$SYS/") && "The broker's own topics stay.");

/**
 * @param {Message[]} messages
 * @param {() => unknown} refresh
 */
function list(messages, refresh) {
  /** @param {Message} message */
  const buttons = (message) => [
    viewMessageButton(message),
    button("Delete", () => askToDelete(message.topic, refresh), {
      name: `Delete ${message.topic}`,
      kind: "danger",
      obstacle: obstacleToDeleting(message.topic),
    }),
  ];
  return table("Retained values", messages, (message) => message.topic, [
    { name: "Topic", kind: "wide", cell: (message) => literal(message.topic) },
    { name: "Payload", kind: "wide payload", cell: payloadPreview },
    { name: "Size", kind: "number minor", cell: (message) => bytes(message.size) },
    { name: "Updated", kind: "number", cell: (message) => ago(message.time) },
    { name: "Actions", kind: "actions", cell: buttons },
  ]);
}

/**
 * @param {string} filter
 * @param {() => unknown} refresh
 */
async function askToDelete(filter, refresh) {
  const matching = await api.deleteRetained(filter, true).catch((error) => toast("bad", messageOf(error)));
  if (!matching) return;
  ask({
    title: `Delete ${plural(matching.count, "retained value")}?`,
    body: paragraph(
      "New subscribers will find nothing at ",
      literal(filter),
      ". Present ones are not told. This cannot be undone.",
    ),
    verb: "Delete",
    danger: true,
    async run() {
      const deleted = await api.deleteRetained(filter, false);
      await refresh();
      return `Deleted ${plural(deleted.count, "retained value")}.`;
    },
  });
}
