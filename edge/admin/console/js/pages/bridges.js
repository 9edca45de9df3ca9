// Each uplink: its state, its spool and its traffic.

import { ago } from "../gateway.js";
import { h } from "../lib/dom.js";
import { bytes, count, duration, rate, sentence } from "../lib/format.js";
import { href } from "../lib/router.js";
import {
	card,
	code,
	columns,
	drops,
	facts,
	figures,
	link,
	literal,
	meter,
	muted,
	notice,
	pageHeader,
	paragraph,
	small,
	totalOf,
} from "../ui/parts.js";
import { emptyState, inCard, loaded } from "../ui/states.js";
import { causeNotice, stateSince } from "./link-parts.js";

/** @import { Bridge } from "../../api-types.js" */

const EXAMPLE = `[[bridge]]
name = "cloud"
urls = ["mqtts://broker.example.com"]

[[bridge.out]]
filter = "sensors/#"`;

/** @type {Page} */
export function bridgesPage({ status }) {
	return () => [
		pageHeader("Bridges", "Uplinks to other brokers. What cannot be sent yet waits in a spool on disk."),
		loaded(status, ({ bridges }) => (bridges.length ? bridges.map(bridgeCard) : inCard(nothing())), inCard),
	];
}

function nothing() {
	const text = ["To forward messages, add a ", code("[[bridge]]"), " block to the config. It applies when you save."];
	return emptyState("bridges", "No bridges", text, h("pre", null, EXAMPLE));
}

/** @param {Bridge} bridge */
function bridgeCard(bridge) {
	const { name, max_bytes_per_day: allowance, bytes_today: today } = bridge;
	return card(
		{ key: name, title: name, aside: stateSince(bridge) },
		causeNotice(bridge),
		bridge.fallback &&
			bridge.connected &&
			notice("warn", "A fallback is in use", ["Messages go to ", literal(bridge.url), "."]),
		h(
			"div.notices",
			null,
			bridge.warnings?.map((warning) => notice("warn", sentence(warning))),
		),
		spool(bridge),
		allowance ? meter("Today's allowance", today / allowance, `${bytes(today)} of ${bytes(allowance)}`) : null,
		columns(
			facts({
				Upstream: bridge.urls.map(({ url, cause }) => paragraph(literal(url), cause && small(sentence(cause)))),
				"Last delivery": bridge.last_delivery ? ago(bridge.last_delivery) : "None yet",
				Protocol: bridge.protocol ? `MQTT ${bridge.protocol}` : muted("Not connected"),
				Connects: count(bridge.connects),
			}),
			facts({
				"Messages sent": [count(bridge.messages_sent), muted(` · ${bytes(bridge.bytes_sent)}`)],
				"Messages received": [count(bridge.messages_received), muted(` · ${bytes(bridge.bytes_received)}`)],
				"Batches sent": !!bridge.batches_sent && count(bridge.batches_sent),
				"Billed today": bytes(today),
				"This month": [
					bytes(bridge.bytes_this_month),
					!!bridge.projected_month_bytes && small(`${bytes(bridge.projected_month_bytes)} in 30 days at this rate`),
				],
			}),
			totalOf(bridge.dropped) > 0 && drops(bridge.dropped, "Dropped: "),
		),
	);
}

/** @param {Bridge} bridge */
function spool(bridge) {
	const { name, spool_messages: waiting, drain_seconds: drain, dead_letters: dead } = bridge;
	return figures(
		{ name: "Spool", value: count(waiting), note: bytes(bridge.spool_bytes) },
		{ name: "Oldest message", value: waiting ? duration(bridge.oldest_age_seconds) : "–" },
		{ name: "Sending", value: rate(bridge.send_rate) },
		{
			name: "Time to drain",
			value: drain ? duration(drain) : "–",
			note: !drain && (waiting ? "the spool is not shrinking" : "the spool is empty"),
		},
		{
			name: "Dead letters",
			value: count(dead),
			tone: dead > 0 && "warn",
			note: dead > 0 && link(href("dead-letters", { bridge: name }), "Review them"),
		},
	);
}
