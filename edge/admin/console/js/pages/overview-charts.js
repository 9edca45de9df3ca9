import { bytes, compact, rate } from "../lib/format.js";
import { lineChart } from "../ui/chart.js";

/** @import { Sample } from "../../api-types.js" */

const SHORTEST_STEP_SECONDS = 2;

/** @param {Sample[]} history oldest first, ending with the present */
export function charts(history) {
  const present = history.at(-1);
  if (!present) return null;
  // The present can be a moment after the sample before it, too close to give a rate.
  const samples = history.filter(
    (s) => s === present || present.uptime_seconds - s.uptime_seconds >= SHORTEST_STEP_SECONDS,
  );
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
