import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { button } from "./controls.js";
import { muted, row } from "./parts.js";

/**
 * @param {string} position such as "51 to 100 of 320"
 * @param {(() => unknown) | false} previous false on the first page
 * @param {(() => unknown) | false} next false on the last
 */
function pager(position, previous, next) {
	const stay = () => {};
	const buttons = row(
		button("Previous", previous || stay, { obstacle: !previous && "This is the first page." }),
		button("Next", next || stay, { obstacle: !next && "This is the last page." }),
	);
	return h("footer", { onclick: showFirstRow }, muted(position), (previous || next) && buttons);
}

/** @param {Event} event */
function showFirstRow({ target }) {
	if (target instanceof HTMLButtonElement && !target.ariaDisabled) target.closest(".card")?.scrollIntoView();
}

/**
 * Pages through a list whose length is known.
 * @param {number} offset
 * @param {number} size of a page
 * @param {number} total
 * @param {(offset: number) => void} turnTo
 */
export function rangePager(offset, size, total, turnTo) {
	const end = Math.min(offset + size, total);
	return pager(
		`${count(offset + 1)} to ${count(end)} of ${count(total)}`,
		offset > 0 && (() => turnTo(Math.max(0, offset - size))),
		end < total && (() => turnTo(end)),
	);
}

/**
 * Pages through a list in which each page starts after a key.
 * @template Key
 * @param {string} summary of the whole list, as far as it is known
 * @param {Key[]} trail the key before each page but the first, up to this one
 * @param {Key | undefined} next
 * @param {(trail: Key[]) => unknown} turnTo
 */
export function trailPager(summary, trail, next, turnTo) {
	const paged = next !== undefined || trail.length > 0;
	return pager(
		[paged && `Page ${trail.length + 1}`, summary].filter(Boolean).join(" · "),
		trail.length > 0 && (() => turnTo(trail.slice(0, -1))),
		next !== undefined && (() => turnTo([...trail.filter((key) => key !== next), next])),
	);
}
