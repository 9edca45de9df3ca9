// The messages that a bridge's upstream would not take.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { duration, plural, sentence } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { href } from "../lib/router.js";
import { button } from "../ui/controls.js";
import { askAfter } from "../ui/dialog.js";
import { trailPager } from "../ui/pager.js";
import { backLink, card, literal, pageHeader, paragraph, small } from "../ui/parts.js";
import { payloadPreview, viewButton } from "../ui/payload.js";
import { emptyState, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/**
 * @import { Count, DeadLetter, DeadLetterRequest } from "../../api-types.js"
 * @typedef {{ verb: string, effect: string, danger: boolean, call: (request: DeadLetterRequest) => Promise<Count>,
 *   done: (messages: string) => string }} Action
 */

const PAGE_SIZE = 50;
const REFRESH_MS = 10_000; // each listing reads the disk

/** @type {Action[]} */
const ACTIONS = [
	{
		verb: "Retry",
		effect: "They go to the end of the spool. Any that are refused again come back here.",
		danger: false,
		call: api.retryDeadLetters,
		done: (messages) => `Moved ${messages} to the spool.`,
	},
	{
		verb: "Discard",
		effect: "They will never reach the upstream. This cannot be undone.",
		danger: true,
		call: api.clearDeadLetters,
		done: (messages) => `Discarded ${messages}.`,
	},
];

/** @type {Page} */
export function deadLettersPage({ params, signal, status }) {
	const name = params.get("bridge") ?? "";
	/** @type {number[]} The id that each page but the first comes after. */
	let trail = [];
	// One more than a page shows whether there is another.
	const letters = poll(signal, REFRESH_MS, (round) =>
		api.deadLetters({ name, after: trail.at(-1), limit: PAGE_SIZE + 1 }, round),
	);

	/** @param {number[]} pages */
	function turnTo(pages) {
		trail = pages;
		return letters.refresh();
	}

	/**
	 * @param {Action} action
	 * @param {DeadLetter} [letter] or else all
	 */
	function actionButton({ verb, effect, danger, call, done }, letter) {
		const request = { name, id: letter?.id };
		const confirm = () =>
			askAfter(call({ ...request, preview: true }), ({ count, as_of }) => ({
				title: `${verb} ${plural(count, "message")}?`,
				body: paragraph(effect),
				verb,
				danger,
				async run() {
					const changed = await call({ ...request, as_of });
					await Promise.all([turnTo(letter ? trail : []), status.refresh()]);
					return done(plural(changed.count, "message"));
				},
			}));
		const obstacle = readOnly() || (!letters.data?.length && !trail.length && "There are no dead letters.");
		const options = { kind: danger ? "danger" : undefined, name: letter && `${verb} ${letter.topic}`, obstacle };
		return button(letter ? verb : `${verb} all`, confirm, options);
	}

	/** @param {DeadLetter} letter */
	function buttons(letter) {
		const whole = async () =>
			(await api.deadLetters({ name, after: letter.id - 1, limit: 1, max_payload: "0" }, signal)).find(
				({ id }) => id === letter.id,
			);
		return [viewButton(letter, details, whole), ACTIONS.map((action) => actionButton(action, letter))];
	}

	/** @param {DeadLetter[]} listed */
	function results(listed) {
		if (!listed.length && !trail.length) return emptyState("good", "No dead letters", "Nothing has been set aside.");
		const shown = listed.slice(0, PAGE_SIZE);
		const total = status.data?.bridges.find((bridge) => bridge.name === name)?.dead_letters ?? 0;
		return [
			table("Dead letters", shown, (letter) => letter.id, [
				{ name: "Topic", kind: "wide", cell: topics },
				{ name: "Reason", kind: "wide", cell: (letter) => sentence(letter.reason) },
				{ name: "Payload", kind: "wide payload", cell: payloadPreview },
				{ name: "Age", kind: "number", cell: (letter) => duration(letter.age_seconds) },
				{ name: "Actions", kind: "actions", cell: buttons },
			]),
			trailPager(
				plural(Math.max(total, shown.length), "message"),
				trail,
				listed.length > PAGE_SIZE ? shown.at(-1)?.id : undefined,
				turnTo,
			),
		];
	}

	return () => [
		backLink(href("bridges"), "Bridges"),
		pageHeader(
			"Dead letters",
			["Messages that the upstream of ", literal(name), " would not take, set aside so that the rest can flow."],
			ACTIONS.map((action) => actionButton(action)),
		),
		card({}, loaded(letters, results)),
	];
}

/** @param {DeadLetter} letter */
function topics({ topic, upstream_topic: upstream }) {
	return [literal(topic), upstream && upstream !== topic && small("upstream: ", literal(upstream))];
}

/** @param {DeadLetter} letter */
function details(letter) {
	return {
		"Upstream topic": letter.upstream_topic && literal(letter.upstream_topic),
		Reason: sentence(letter.reason),
		Age: duration(letter.age_seconds),
		Priority: `${letter.priority}`,
		Retain: letter.retain ? "Yes" : "No",
	};
}
