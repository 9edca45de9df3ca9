// A source's latest values, each with a line of how it has moved while the page was open.

import { h } from "../lib/dom.js";
import { literal, muted } from "../ui/parts.js";

/** @import { Value } from "../../api-types.js" */

const POINTS_MAX = 150;

/** The recent numbers of each field, by source and name. */
export class Trends {
	/** @type {Map<string, number[]>} */
	#points = new Map();
	#notedAt = "";

	/**
	 * Adds a point to each field that the status has, and forgets the others.
	 * @param {Status} status
	 */
	note({ time, serial }) {
		if (time === this.#notedAt) return;
		const before = this.#points;
		this.#points = new Map();
		this.#notedAt = time;
		for (const { topic, values = [] } of serial.flatMap((port) => [port, ...(port.units ?? [])])) {
			for (const { name, value } of values) {
				const key = JSON.stringify([topic, name]);
				if (typeof value === "number") this.#points.set(key, [...(before.get(key) ?? []).slice(1 - POINTS_MAX), value]);
			}
		}
	}

	/** @param {{ topic: string, values?: Value[] }} source */
	show({ topic, values }) {
		if (!values?.length) return null;
		const tiles = values.map(({ name, value, unit }) =>
			h(
				"div",
				{ key: name },
				h("dt", null, literal(name)),
				h(
					"dd",
					null,
					value === null ? muted("No value") : literal(typeof value === "string" ? value : JSON.stringify(value)),
					value !== null && unit && [" ", muted(literal(unit))],
					sparkline(this.#points.get(JSON.stringify([topic, name])) ?? []),
				),
			),
		);
		return h("dl.values", null, tiles);
	}
}

/** @param {number[]} values */
function sparkline(values) {
	const [low, high] = [Math.min(...values), Math.max(...values)];
	const y = (/** @type {number} */ value) => (high > low ? ((high - value) / (high - low)) * 100 : 50);
	const points = values.map((value, i) => `${((i / (values.length - 1)) * 100).toFixed(1)} ${y(value).toFixed(1)}`);
	return h(
		"svg",
		{
			viewBox: "0 0 100 100",
			preserveAspectRatio: "none",
			role: "img",
			"aria-label": values.length > 1 && `From ${low} to ${high}`,
			"aria-hidden": values.length < 2,
		},
		values.length > 1 && h("polyline", { points: points.join(" ") }),
	);
}
