import { bytes, compact, rate } from "../lib/format.js";
import { lineChart } from "../ui/chart.js";

/** @import { Sample } from "../../api-types.js" */

const SPAN_SECONDS = 15 * 60;
const STEP_SECONDS = 5;

/** @param {Sample[]} history oldest first, ending with the present */
export function charts(history) {
	const present = history.at(-1);
	if (!present) return null;
	const samples = plotted(history, present);
	// Uptime never steps, as the time of day may.
	const startMs = Date.parse(present.time) - present.uptime_seconds * 1000;
	const times = samples.map((sample) => startMs + sample.uptime_seconds * 1000);
	return [
		lineChart({
			title: "Message rates",
			times,
			format: rate,
			series: [
				{ name: "Received", values: rates(samples, "received") },
				{ name: "Sent", values: rates(samples, "sent") },
			],
		}),
		lineChart({
			title: "Backlog",
			times,
			format: compact,
			series: [{ name: "Messages", values: samples.map((sample) => sample.backlog_messages) }],
		}),
		lineChart({
			title: "Memory",
			times,
			format: bytes,
			binary: true,
			series: [{ name: "Resident", values: samples.map((sample) => sample.resident_bytes) }],
		}),
	];
}

/**
 * Fills the gaps in which nothing flowed, so that a rate falls at once and not
 * across the gap. It leaves out a sample too close to the present to give a rate.
 * @param {Sample[]} history
 * @param {Sample} present
 */
function plotted(history, present) {
	const end = present.uptime_seconds;
	const start = end - SPAN_SECONDS;
	const filled = history.flatMap((sample, i) => {
		const calm = Math.max(sample.uptime_seconds + STEP_SECONDS, start);
		const next = history[i + 1]?.uptime_seconds ?? end;
		return next - calm > STEP_SECONDS ? [sample, { ...sample, uptime_seconds: calm }] : [sample];
	});
	return [...filled.filter(({ uptime_seconds: at }) => at >= start && at <= end - STEP_SECONDS / 2), present];
}

/**
 * Gives each sample the rate over the time that led up to it. The first borrows the second's.
 * @param {Sample[]} samples
 * @param {"received" | "sent"} counter
 */
function rates(samples, counter) {
	return samples.map((_, i) => {
		const [from, to] = samples.slice(Math.max(i - 1, 0));
		return from && to ? (to[counter] - from[counter]) / (to.uptime_seconds - from.uptime_seconds) : 0;
	});
}
