// Removes stale sessions, after showing which.

import * as api from "../api.js";
import { h } from "../lib/dom.js";
import { bytes, count, plural } from "../lib/format.js";
import { messageOf } from "../lib/http.js";
import { field, input, select } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { literal, muted, notice, paragraph } from "../ui/parts.js";
import { sharedWarning } from "./session-parts.js";

/** @import { Pruned, PruneRequest } from "../../api-types.js" */

const DAY = 86400;

/** @type {Choices} */
const UNITS = [
	[DAY, "days"],
	[3600, "hours"],
	[60, "minutes"],
	[1, "seconds"],
];

/**
 * @param {Pick<PruneRequest, "search" | "type" | "queued">} among the list's filters
 * @param {Refresh} refresh
 */
export function askToPrune(among, refresh) {
	const age = { number: 7, unit: DAY };
	/** @type {{ seconds: number, pruned?: Pruned, problem?: string }} */
	let preview = { seconds: 0 };

	async function loadPreview() {
		/** @type {typeof preview} */
		const mine = (preview = { seconds: age.number * age.unit });
		if (!(mine.seconds >= 1)) mine.problem = "Give a time of at least a second.";
		draw();
		if (mine.problem) return;
		try {
			mine.pruned = await api.prune({ ...among, offline_for_seconds: mine.seconds, preview: true });
		} catch (error) {
			mine.problem = messageOf(error);
		}
		draw();
	}

	/** @param {FieldEvent} event */
	function oninput({ currentTarget: { name, value } }) {
		Object.assign(age, { [name]: Number(value) });
		loadPreview();
	}

	const draw = ask({
		title: "Prune stale sessions",
		body: () => [
			paragraph("Their subscriptions and whole queues go with them. A bridge's spool is never pruned."),
			(among.search || among.type || among.queued) && paragraph("Only those that match the list's filters are taken."),
			h(
				"div.fields",
				null,
				field(
					"Offline for at least",
					input({ type: "number", name: "number", value: 7, min: 0, step: "any", oninput }),
				),
				field("Unit", select({ name: "unit", oninput }, UNITS, DAY)),
			),
			h("div.stack", { role: "status" }, preview.problem ? notice("bad", preview.problem) : outcome(preview.pruned)),
		],
		verb: "Prune",
		danger: true,
		obstacle: () => !preview.pruned?.count && "The preview shows nothing to prune.",
		async run() {
			const pruned = await api.prune({ ...among, offline_for_seconds: preview.seconds, as_of: preview.pruned?.as_of });
			await refresh();
			return `Pruned ${plural(pruned.count, "session")}.`;
		},
	});
	loadPreview();
}

/** @param {Pruned | undefined} pruned */
function outcome(pruned) {
	if (!pruned) return notice("info", "Counting…");
	if (!pruned.count) return notice("info", "No session has been offline for that long.");
	const queued = `${plural(pruned.queued_messages, "queued message")} (${bytes(pruned.queued_bytes)})`;
	const unlisted = pruned.count - pruned.client_ids.length;
	return [
		notice("warn", `This removes ${plural(pruned.count, "session")} with ${queued}.`),
		sharedWarning(pruned.shared_messages),
		h(
			"ul.scroller",
			{ tabindex: 0, "aria-label": "Sessions to remove" },
			pruned.client_ids.map((id) => h("li", null, literal(id))),
			unlisted > 0 && h("li", null, muted(`and ${count(unlisted)} more`)),
		),
	];
}
