// The overview's cards about the machine: disk, limits and config.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { ago, until } from "../gateway.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, label, sentence } from "../lib/format.js";
import { button } from "../ui/controls.js";
import { ask } from "../ui/dialog.js";
import { amount, badge, card, facts, literal, meter, muted, notice, paragraph, row, small } from "../ui/parts.js";

/** @import { Problem, Reload } from "../../api-types.js" */

const DAY_SECONDS = 86400;
const RELOAD = { title: "Reload the config?", verb: "Reload", call: api.reload };
const REVERT = { title: "Leave the fleet's config for the local file?", verb: "Leave", call: api.revert };
const SOURCES = {
	local: "The local file",
	pushed: "A config from the fleet",
	"last-good": "The last config that worked",
};

/**
 * @param {string} name
 * @param {number} used
 * @param {number} limit
 * @param {(n: number) => string} format
 */
const usage = (name, used, limit, format) => meter(name, used / limit, `${format(used)} of ${format(limit)}`);

/** @param {Status} status */
export function storageCard({ storage, wear }) {
	const low = storage.free_bytes < storage.min_free_bytes;
	return card(
		{ title: "Disk", aside: muted(`${label(storage.durability)} durability`) },
		usage("Store", storage.used_bytes, storage.max_bytes, bytes),
		facts({
			"Free on disk": [
				h("span", { class: low && "toned bad" }, bytes(storage.free_bytes)),
				small(`must stay above ${bytes(storage.min_free_bytes)}`),
			],
			"Written per day": [
				bytes(wear.bytes_per_day),
				wear.window_seconds < DAY_SECONDS && small(`estimated after ${duration(wear.window_seconds)}`),
			],
			"Syncs per day": count(wear.commits_per_day),
			"Last sync took": storage.commits > 0 && duration(storage.last_sync_seconds),
			"Failed commits": storage.failed_commits > 0 && amount(storage.failed_commits, count, "bad"),
		}),
	);
}

/** @param {Status} status */
export function limitsCard({ clients, memory, retained }) {
	return card(
		{ title: "Limits" },
		usage("Memory budget", memory.used_bytes, memory.max_bytes, bytes),
		usage("Connections", clients.connected, clients.max_connections, count),
		usage("Sessions", clients.sessions, clients.max_sessions, count),
		usage("Retained values", retained.bytes, retained.max_bytes, bytes),
	);
}

/**
 * @param {Reload} reload
 * @param {Refresh} refresh
 */
export function configCard(reload, refresh) {
	const { problems = [], warnings = [], changes = [], needs_restart: waiting = [], in_force: inForce } = reload;
	const obstacle = readOnly() || (!reload.file && "The broker runs without a config file.");
	return card(
		{
			title: "Config",
			aside: row(
				inForce.source === "pushed" && button("Use the local file", () => askToLoad(REVERT, refresh), { obstacle }),
				button("Reload", () => askToLoad(RELOAD, refresh), { obstacle }),
			),
		},
		facts({
			"Last load": [muted(ago(reload.time), " "), reload.ok ? badge("good", "Applied") : badge("bad", "Refused")],
			File: reload.file ? literal(reload.file) : "None: the defaults apply",
			"In force": [SOURCES[inForce.source], small(inForce.digest)],
			"Last push": reload.push && pushOutcome(reload.push),
			"Limits held back": inForce.held?.join(", "),
			Changed: changes.length > 0 && changes.map((change) => paragraph(change)),
		}),
		problems.length > 0 && notice("bad", describe(problems)),
		waiting.length > 0 && notice("warn", "Needs a restart", waiting.join("\n")),
		warnings.length > 0 && notice("warn", describe(warnings)),
	);
}

/** @param {NonNullable<Reload["push"]>} push */
function pushOutcome({ state, reason, deadline }) {
	if (state === "probation")
		return [
			badge("warn", "On probation"),
			deadline && small(`rolls back ${until(deadline)}, unless the uplink answers`),
		];
	return [
		badge(state === "refused" || state === "rolled-back" ? "bad" : "quiet", label(state)),
		reason && small(sentence(reason)),
	];
}

/** @param {Problem[]} problems */
function describe(problems) {
	const placeOf = (/** @type {Problem} */ { file, line }) => [file?.split("/").at(-1), line].filter(Boolean).join(":");
	return problems.map((problem) => [placeOf(problem), problem.message].filter(Boolean).join(": ")).join("\n");
}

/**
 * @param {typeof RELOAD} load
 * @param {Refresh} refresh
 */
function askToLoad({ title, verb, call }, refresh) {
	ask({
		title,
		body: paragraph("Only what has changed is disturbed. If the files have a fault, the running config stays."),
		verb,
		async run() {
			const { ok, problems = [], changes = [] } = await call();
			await refresh();
			if (!ok) throw new Error(describe(problems));
			return changes.length ? "The config was applied." : "The config has not changed.";
		},
	});
}
