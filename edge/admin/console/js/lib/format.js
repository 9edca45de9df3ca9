// Numbers and times as an operator reads them.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const DATE_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

/** @param {number} n */
export const count = (n) => WHOLE.format(n);

/** @param {number} n */
export const compact = (n) => COMPACT.format(n);

/** @param {number} n a second */
export const rate = (n) => `${n >= 100 ? count(n) : n.toFixed(1).replace(".0", "")}/s`;

/**
 * @param {number} n
 * @param {string} noun in the singular
 */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @param {number} n */
export function bytes(n) {
	const units = ["B", "KiB", "MiB", "GiB", "TiB"];
	const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
	const value = n / 1024 ** power;
	return `${power && value < 100 ? ROUGH.format(value) : count(value)} ${units[power]}`;
}

/**
 * Gives the two largest units, as in "3 h 20 min".
 * @param {number} seconds
 */
export function duration(seconds) {
	if (seconds > 0 && seconds < 1) return `${ROUGH.format(seconds * 1000)} ms`;
	const s = Math.max(0, Math.floor(seconds));
	/** @type {[number, string][]} */
	const parts = [
		[Math.floor(s / 86400), "d"],
		[Math.floor(s / 3600) % 24, "h"],
		[Math.floor(s / 60) % 60, "min"],
		[s % 60, "s"],
	];
	const first = parts.findIndex(([n]) => n > 0);
	if (first < 0) return "0 s";
	const shown = parts.slice(first, first + 2).filter(([n]) => n > 0);
	return shown.map(([n, unit]) => `${count(n)} ${unit}`).join(" ");
}

/** @param {string | number} time */
export const dateTime = (time) => DATE_TIME.format(new Date(time));

/** @param {string | number} time */
export const timeOfDay = (time) => TIME.format(new Date(time));

/**
 * Turns a name such as "queue_full" into "Queue full".
 * @param {string} name
 */
export const label = (name) => name.charAt(0).toUpperCase() + name.slice(1).replace(/[_-]/g, " ");

/**
 * Gives one of the broker's messages its capital, unless it starts with a path or a config key.
 * @param {string} text
 */
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*[ ,:])/, (letter) => letter.toUpperCase());
