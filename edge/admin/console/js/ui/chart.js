import { h } from "../lib/dom.js";
import { timeOfDay } from "../lib/format.js";
import { redraw } from "../lib/screen.js";

/**
 * @typedef {object} Chart
 * @property {string} title
 * @property {number[]} times in milliseconds, rising
 * @property {{ name: string, values: number[] }[]} series one or two, with a value for each time
 * @property {(value: number) => string} format
 * @property {boolean} [binary] whether the axis counts in powers of two
 *
 * @typedef {{ x: (time: number) => number, y: (value: number) => number }} Scale to percent
 */

/** The time that the pointer or the arrow keys have picked, in all charts at once. */
let picked = NaN;

/** @param {number} time */
function pick(time) {
	picked = time;
	redraw();
}

/**
 * Draws values over time. The legend has the latest ones, or the picked ones.
 * @param {Chart} chart
 */
export function lineChart({ title, times, series, format, binary }) {
	const start = times[0] ?? 0;
	const span = (times.at(-1) ?? 0) - start;
	const top = axisTop(Math.max(...series.flatMap((s) => s.values)), binary);
	/** @type {Scale} */
	const scale = { x: (time) => ((time - start) / span) * 100, y: (value) => 100 - (value / top) * 100 };
	const index = Number.isNaN(picked) ? times.length - 1 : nearest(times, picked);

	/** @param {PointerEvent & { currentTarget: Element }} event */
	function onpointermove(event) {
		const box = event.currentTarget.getBoundingClientRect();
		pick(start + ((event.clientX - box.left) / box.width) * span);
	}

	/** @param {KeyboardEvent} event */
	function onkeydown(event) {
		const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
		if (step) pick(times[index + step] ?? picked);
	}

	const release = () => pick(NaN);
	const legend = series.map((s) => h("li", null, s.name, h("strong", null, format(s.values[index] ?? 0))));
	const plot = h(
		"svg.plot",
		{
			role: "img",
			"aria-label": `${title} over time. The arrow keys move through it.`,
			tabindex: 0,
			onpointermove,
			onkeydown,
			onpointerleave: release,
			onblur: release,
		},
		[0, 50, 100].map((y) => h("line.grid", { x2: "100%", y1: `${y}%`, y2: `${y}%` })),
		span > 0 && curves(times, series, scale),
		span > 0 && !Number.isNaN(picked) && cursor(times[index] ?? start, scale),
	);
	return h(
		"section.card.chart",
		null,
		h("h2", null, title),
		h("ul.legend", null, legend),
		h(
			"div.y-axis",
			{ "aria-hidden": true },
			[top, top / 2, 0].map((value) => h("span", null, format(value))),
		),
		plot,
		h("div.x-axis", null, span > 0 ? timeLabels(start, times[index] ?? start) : "Collecting samples…"),
	);
}

/**
 * @param {number} start
 * @param {number} shown
 */
function timeLabels(start, shown) {
	return [h("span", null, timeOfDay(start)), h("span", null, Number.isNaN(picked) ? "now" : timeOfDay(shown))];
}

/**
 * @param {number[]} times
 * @param {Chart["series"]} series
 * @param {Scale} scale
 */
function curves(times, series, { x, y }) {
	const groups = series.map(({ values }) => {
		const points = times.map((time, i) => `${x(time).toFixed(2)} ${y(values[i] ?? 0).toFixed(2)}`).join(" ");
		return h("g", null, h("polygon", { points: `0 100 ${points} 100 100` }), h("polyline", { points }));
	});
	return h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, groups);
}

/**
 * @param {number} time
 * @param {Scale} scale
 */
function cursor(time, { x }) {
	return h("line.cursor", { x1: `${x(time)}%`, x2: `${x(time)}%`, y2: "100%" });
}

/**
 * Returns a round number, with a round half, that leaves room above highest.
 * @param {number} highest
 * @param {boolean} [binary]
 */
function axisTop(highest, binary) {
	const needed = Math.max(highest * 1.05, 2);
	if (binary) return 2 ** Math.ceil(Math.log2(needed));
	const decade = 10 ** Math.floor(Math.log10(needed));
	return decade * ([2, 4, 6, 8].find((n) => n * decade >= needed) ?? 10);
}

/**
 * @param {number[]} times
 * @param {number} time
 */
function nearest(times, time) {
	const distances = times.map((t) => Math.abs(t - time));
	return distances.indexOf(Math.min(...distances));
}
