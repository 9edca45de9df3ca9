// The list of sessions. The broker searches, sorts and pages it.

import { readOnly } from "../access.js";
import * as api from "../api.js";
import { ago, REFRESH_MS } from "../gateway.js";
import { bytes, count, duration, label } from "../lib/format.js";
import { debounce, poll } from "../lib/poll.js";
import { remember } from "../lib/router.js";
import { button, searchBox, select } from "../ui/controls.js";
import { icon } from "../ui/icon.js";
import { rangePager } from "../ui/pager.js";
import { amount, card, literal, muted, pageHeader, row, small, totalOf } from "../ui/parts.js";
import { emptyState, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";
import { askToPrune } from "./prune.js";
import { sessionLink, stateBadge } from "./session-parts.js";

/**
 * @import { SessionPage } from "../../api-types.js"
 * @import { Sorting } from "../ui/table.js"
 * @typedef {Record<"search" | "state" | "type" | "queued" | "sort" | "order", string> & { offset: number }} Criteria
 * @typedef {(change: Partial<Criteria>) => void} Refine
 */

const PAGE_SIZE = 50;

/** @type {Record<"state" | "type" | "queued" | "sort", Choices>} */
const CHOICES = {
	state: [
		["", "Any state"],
		["connected", "Connected"],
		["offline", "Offline"],
	],
	type: [
		["", "Any type"],
		["device", "Device"],
		["application", "Application"],
		["bridge", "Bridge"],
		["serial", "Serial"],
		["shared", "Shared"],
	],
	queued: [
		["", "Any queue"],
		["true", "With a backlog"],
	],
	sort: [
		["", "By client id"],
		["queued_messages", "By messages queued"],
		["queued_bytes", "By bytes queued"],
		["oldest_age", "By oldest message"],
		["dropped", "By drops"],
		["last_seen", "By last seen"],
	],
};

/** Where the list was left, for the way back from a session. */
export let lastCriteria = {};

/** @type {Page} */
export function sessionsPage({ params, signal, status }) {
	const criteria = criteriaIn(params);
	lastCriteria = criteria;

	const list = poll(signal, REFRESH_MS, async (round) => {
		const load = () => api.sessions({ ...criteria, limit: PAGE_SIZE }, round);
		const page = await load();
		if (page.sessions.length || !criteria.offset) return page;
		criteria.offset = Math.max(0, Math.ceil(page.total / PAGE_SIZE) - 1) * PAGE_SIZE; // the list has shrunk
		return load();
	});

	/** @type {Refine} */
	function refine(change) {
		remember(Object.assign(criteria, { offset: 0 }, change));
		list.refresh();
	}
	const search = debounce(signal, (/** @type {string} */ text) => refine({ search: text }));

	return () => {
		const clients = status.data?.clients;
		return [
			pageHeader(
				"Sessions",
				clients ? `${count(clients.sessions)} in all · ${count(clients.offline)} offline` : "Loading…",
				button("Prune…", () => prune(criteria, list.refresh), {
					obstacle: readOnly() || (criteria.state === "connected" && "The list shows only connected sessions."),
				}),
			),
			card(
				{},
				row(
					searchBox("Client id, user or address", {
						value: criteria.search,
						oninput: (/** @type {FieldEvent} */ event) => search(event.currentTarget.value),
					}),
					filter("state", criteria, refine),
					filter("type", criteria, refine),
					filter("queued", criteria, refine),
					filter("sort", criteria, refine),
					button(icon(direction(criteria)), () => refine(reversed(criteria)), {
						kind: "for-narrow",
						name: "Reverse the order",
					}),
				),
				loaded(list, (page) => (page.total ? results(page, criteria, refine) : nothing(criteria))),
			),
		];
	};
}

/**
 * @param {Criteria} criteria
 * @param {Refresh} refresh
 */
function prune({ search, type, queued }, refresh) {
	askToPrune({ search, type: type || undefined, queued: queued === "true" }, refresh);
}

/** @param {Criteria} criteria */
const direction = ({ sort, order }) => ((order ? order === "asc" : !sort) ? "ascending" : "descending");

/** @param {Criteria} criteria */
const reversed = (criteria) => ({ order: direction(criteria) === "ascending" ? "desc" : "asc" });

/**
 * @param {URLSearchParams} params
 * @returns {Criteria}
 */
function criteriaIn(params) {
	const text = (/** @type {string} */ name) => params.get(name) ?? "";
	const [search, state, type, queued] = [text("search"), text("state"), text("type"), text("queued")];
	return { search, state, type, queued, sort: text("sort"), order: text("order"), offset: Number(text("offset")) || 0 };
}

/**
 * A narrow screen lacks some of the headings to sort by, so it gets a choice for that.
 * @param {keyof typeof CHOICES} name
 * @param {Criteria} criteria
 * @param {Refine} refine
 */
function filter(name, criteria, refine) {
	const sorts = name === "sort";
	/** @param {FieldEvent} event */
	const onchange = (event) => refine({ [name]: event.currentTarget.value, order: sorts ? "" : criteria.order });
	return select(
		{ name, "aria-label": name === "queued" ? "Backlog" : label(name), class: sorts && "for-narrow", onchange },
		CHOICES[name],
		criteria[name],
	);
}

/** @param {Criteria} criteria */
function nothing({ search, state, type, queued }) {
	if (search || state || type || queued) {
		return emptyState("search", "No session matches", "Try a shorter search, or fewer filters.");
	}
	return emptyState("sessions", "No sessions yet", [
		"A client appears here once it connects. If yours does not, the broker's log says why it was refused.",
	]);
}

/**
 * @param {SessionPage} page
 * @param {Criteria} criteria
 * @param {Refine} refine
 */
function results({ total, sessions }, criteria, refine) {
	/**
	 * @param {string} sort
	 * @returns {Sorting}
	 */
	function by(sort) {
		if (criteria.sort !== sort) return { direction: undefined, choose: () => refine({ sort, order: "" }) };
		return { direction: direction(criteria), choose: () => refine(reversed(criteria)) };
	}

	return [
		table("Sessions", sessions, (s) => s.client_id, [
			{ name: "Client id", kind: "wide", cell: identity, sorting: by("") },
			{ name: "State", cell: stateBadge },
			{ name: "Type", kind: "minor", cell: (s) => label(s.type) },
			{ name: "Last seen", kind: "minor", cell: lastSeen, sorting: by("last_seen") },
			{ name: "Queued", kind: "number", cell: (s) => amount(s.queued_messages), sorting: by("queued_messages") },
			{ name: "Size", kind: "number minor", cell: (s) => amount(s.queued_bytes, bytes), sorting: by("queued_bytes") },
			{ name: "Oldest", kind: "number minor", cell: oldest, sorting: by("oldest_age") },
			{
				name: "Dropped",
				kind: "number",
				cell: (s) => amount(totalOf(s.dropped), count, "warn"),
				sorting: by("dropped"),
			},
		]),
		rangePager(criteria.offset, PAGE_SIZE, total, (offset) => refine({ offset })),
	];
}

/** @param {Session} session */
function identity(session) {
	const { user, address } = session;
	return [sessionLink(session), small(user && [literal(user), address && " at "], address)];
}

/** @param {Session} session */
function lastSeen({ connected, disconnected_at: left }) {
	return connected ? muted("Now") : left ? ago(left) : muted("–");
}

/** @param {Session} session */
function oldest({ oldest_age_seconds: age }) {
	return age === undefined ? muted("–") : duration(age);
}
