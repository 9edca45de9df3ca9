// The small pieces that pages are made of.

import { h } from "../lib/dom.js";
import { count, label } from "../lib/format.js";
import { reveal } from "../lib/text.js";
import { icon } from "./icon.js";

/**
 * @typedef {"good" | "warn" | "bad" | "info" | "quiet"} Tone
 */

/**
 * Shows a stranger's text exactly, in one line.
 * @param {string} text
 */
export function literal(text) {
	const runs = reveal(text).map((run) => (run.named ? h("span.named", null, run.text) : run.text));
	return h("span.literal", { dir: "ltr" }, runs);
}

/** @param {View[]} text */
export const muted = (...text) => h("span.muted", null, text);

/** @param {string} text a command or a config key */
export const code = (text) => h("code", null, text);

/**
 * @param {View} title
 * @param {View} summary
 * @param {View[]} actions
 */
export function pageHeader(title, summary, ...actions) {
	return h(
		"header.page-header",
		null,
		h("div", null, h("h1", { tabindex: -1 }, title), h("p.muted", null, summary)),
		row(actions),
	);
}

/**
 * @param {{ title?: View, aside?: View, key?: string }} header
 * @param {View[]} content
 */
export function card({ title, aside, key }, ...content) {
	return h("section.card", { key }, title && h("header", null, h("h2", null, title), aside), content);
}

/**
 * @param {string} href
 * @param {View[]} text
 */
export const link = (href, ...text) => h("a", { href }, text);

/**
 * @param {string} href
 * @param {string} text
 */
export const backLink = (href, text) => h("a.back", { href }, icon("back"), text);

/** @param {View[]} text */
export const paragraph = (...text) => h("p", null, text);

/** @param {View[]} text */
export const small = (...text) => h("small", null, text);

/** @param {View[]} content */
export const row = (...content) => h("div.row", null, content);

/** @param {View[]} content */
export const columns = (...content) => h("div.columns", null, content);

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h("span.badge", { class: tone }, text);

/**
 * @param {Exclude<Tone, "quiet">} tone
 * @param {View} title
 * @param {View} [detail]
 * @param {View} [action]
 */
export function notice(tone, title, detail, action) {
	const text = detail ? [h("strong", null, title), paragraph(withCode(detail))] : withCode(title);
	return h("div.notice", { class: tone }, icon(tone), h("div", null, text), action);
}

/**
 * Shows a number so that a column of zeros stays in the background.
 * @param {number} n
 * @param {(n: number) => string} [format]
 * @param {Tone} [tone] for anything but zero
 */
export function amount(n, format = count, tone) {
	return h("span", { class: n ? tone && `toned ${tone}` : "muted" }, format(n));
}

/**
 * The broker's messages put commands between backticks.
 * @param {View} text
 */
function withCode(text) {
	return typeof text === "string" ? text.split(/`([^`]+)`/).map((run, i) => (i % 2 ? code(run) : run)) : text;
}

/** @param {[name: View, value: View][]} rows */
export function pairs(rows) {
	return h(
		"dl.facts",
		null,
		rows.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
	);
}

/**
 * Lists named values, but not those that are absent.
 * @param {Record<string, View>} values
 */
export const facts = (values) => pairs(Object.entries(values).filter(([, value]) => value));

/**
 * Shows a row of headline numbers.
 * @param {{ name: string, value: string, note?: View, tone?: Tone | false }[]} items
 */
export function figures(...items) {
	return h(
		"dl.figures",
		null,
		items.map(({ name, value, note, tone }) =>
			h("div", { class: tone }, h("dt", null, name), h("dd", null, value, h("small", null, note))),
		),
	);
}

/**
 * Shows how much of a limit is used, and changes colour as it runs out.
 * @param {string} name
 * @param {number} share of the limit, from 0 to 1
 * @param {string} text
 */
export function meter(name, share, text) {
	const percent = Math.min(100, Math.ceil(share * 1000) / 10);
	const bar = h(
		"svg",
		{ role: "meter", "aria-label": name, "aria-valuenow": percent, "aria-valuetext": text },
		h("rect", { width: `${percent}%`, height: "100%" }),
	);
	const tone = percent >= 95 ? "bad" : percent >= 80 ? "warn" : "info";
	return h("div.meter", { class: tone }, muted(name), h("span", null, text), bar);
}

/** @type {Record<string, string>} */
const DROP_CAUSES = {
	queue_full: "Queue full",
	store_full: "No room on disk",
	slow_reader: "QoS 0, client too slow",
	offline: "QoS 0, client offline",
	denied: "Denied by the ACL",
	damaged: "Damaged on disk",
	no_rule: "No bridge rule",
};

/** @param {Record<string, number>} dropped */
export const totalOf = (dropped) => Object.values(dropped).reduce((sum, n) => sum + n, 0);

/**
 * Lists discarded messages by reason, the commonest first.
 * @param {Record<string, number>} dropped
 * @param {string} [prefix] for each reason
 */
export function drops(dropped, prefix) {
	const reasons = Object.entries(dropped).filter(([, n]) => n > 0);
	if (!reasons.length) return h("p.muted", null, "No message has been dropped.");
	reasons.sort((a, b) => b[1] - a[1]);
	return pairs(reasons.map(([reason, n]) => [[prefix, DROP_CAUSES[reason] ?? label(reason)], count(n)]));
}
