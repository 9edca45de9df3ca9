import { h } from "../lib/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";

// Strokes on a grid of 24 by 24.
const PATHS = {
	overview: "M3 12h4l3-7 4 14 3-7h4",
	sessions: "M4 5h16v5H4zM4 14h16v5H4zM7.5 7.5h.1M7.5 16.5h.1",
	bridges: "M7 19a4.5 4.5 0 0 1-.6-8.9 6 6 0 0 1 11.5 1A4 4 0 0 1 17.5 19zM12 16v-5m-2 2 2-2 2 2",
	serial: "M9 3v4m6-4v4M6 7h12v4a6 6 0 0 1-12 0zm6 10v4",
	topics: "M10 4 8 20m8-16-2 16M5 9h15M4 15h15",
	good: `${RING}M8 12.5l3 3 5-6`,
	warn: "M12 4 2.5 20h19zm0 6v4m0 3v.1",
	bad: `${RING}m0 4.5V13m0 3.5v.1`,
	info: `${RING}m0 8v5.5m0-9v.1`,
	search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14m5 12 5 5",
	leave: "M10 4H5v16h5m5-12 4 4-4 4m4-4H9",
	theme: `${RING}v18m0-13h8m-8 4h9m-9 4h8`,
	back: "m14 6-6 6 6 6",
	add: "M12 5v14M5 12h14",
	ascending: "M12 19V5m-5 5 5-5 5 5",
	descending: "M12 5v14m-5-5 5 5 5-5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
	return h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: PATHS[name] }));
}
