import { h } from "../lib/dom.js";
import { icon } from "./icon.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {(row: Row) => View} cell
 * @property {string} [kind] classes: number, wide (may wrap), actions, minor (only on a wide screen)
 * @property {Sorting} [sorting]
 */

/** @typedef {{ direction: "ascending" | "descending" | undefined, choose: () => void }} Sorting */

/**
 * @template Row
 * @param {string} name for screen readers
 * @param {Row[]} rows
 * @param {(row: Row, index: number) => string | number} keyOf
 * @param {Column<Row>[]} columns
 */
export function table(name, rows, keyOf, columns) {
	const body = rows.map((row, index) =>
		h(
			"tr",
			{ key: keyOf(row, index) },
			columns.map((column) => h("td", { class: kindOf(column), "data-label": column.name }, column.cell(row))),
		),
	);
	return h(
		"div.table",
		{ class: columns.some((column) => column.kind === "wide") && "records" },
		h("table", { "aria-label": name }, h("thead", null, h("tr", null, columns.map(heading))), h("tbody", null, body)),
	);
}

/** @param {{ name: string, kind?: string, sorting?: Sorting }} column */
function heading({ name, kind, sorting }) {
	const text = h("span", { class: kind === "actions" && "unseen" }, name);
	return h(
		"th",
		{ class: kindOf({ kind, sorting }), scope: "col", "aria-sort": sorting?.direction },
		sorting ? h("button", { onclick: sorting.choose }, text, sorting.direction && icon(sorting.direction)) : text,
	);
}

/**
 * The column that the rows are sorted by shows on any screen.
 * @param {{ kind?: string, sorting?: Sorting }} column
 */
const kindOf = ({ kind, sorting }) => (sorting?.direction ? kind?.replace("minor", "") : kind);
