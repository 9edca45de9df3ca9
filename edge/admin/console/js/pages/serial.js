// Each serial port: whether it reads, and the latest that it took and turned down.

import { ago } from "../gateway.js";
import { h } from "../lib/dom.js";
import { bytes, count, sentence } from "../lib/format.js";
import {
	amount,
	card,
	code,
	columns,
	facts,
	figures,
	literal,
	muted,
	pageHeader,
	paragraph,
	small,
} from "../ui/parts.js";
import { emptyState, inCard, loaded } from "../ui/states.js";
import { table } from "../ui/table.js";
import { causeNotice, linkBadge, stateSince } from "./link-parts.js";
import { Trends } from "./values.js";

/** @import { ModbusUnit, SerialPort, SerialSample } from "../../api-types.js" */

const EXAMPLE = `[[serial]]
name = "weather"
port = "/dev/ttyUSB0"
baud = 9600`;

/** @type {Page} */
export function serialPage({ status }) {
	const trends = new Trends();
	/** @param {Status} now */
	function cards(now) {
		trends.note(now);
		return now.serial.length ? now.serial.map((port) => portCard(port, trends)) : inCard(nothing());
	}
	return () => [
		pageHeader("Serial ports", "Sensors and meters that the gateway reads and publishes."),
		loaded(status, cards, inCard),
	];
}

function nothing() {
	const text = ["Find your device with ", code("limpet serial list"), ", and add a block for it to the config."];
	return emptyState("serial", "No serial ports", text, h("pre", null, EXAMPLE));
}

/**
 * @param {SerialPort} port
 * @param {Trends} trends
 */
function portCard(port, trends) {
	return card(
		{ key: port.name, title: port.name, aside: stateSince(port) },
		causeNotice(port),
		trends.show(port),
		port.units?.map((unit) => unit.values && h("div.sample", null, h("h3", null, unit.name), trends.show(unit))),
		counters(port),
		columns(
			facts({
				Port: [literal(port.port), port.device && port.device !== port.port && small(literal(port.device))],
				Line: port.baud > 0 && `${port.baud} baud, ${port.line}`,
				Format: port.format,
				Topic: literal(port.topic),
			}),
			h(
				"div.stack",
				null,
				sample("Last reading", port.last_reading),
				port.unfinished && sample("Waiting for its end", port.unfinished),
				sample("Last reject", port.last_reject),
				port.last_refusal && sample("Last refused by the broker", port.last_refusal),
				port.last_dropped_command && sample("Last dropped command", port.last_dropped_command),
			),
		),
		port.units && units(port.units),
	);
}

/** @param {SerialPort} port */
function counters(port) {
	return figures(
		{ name: "Readings", value: count(port.readings), note: `${bytes(port.bytes_in)} read` },
		{
			name: "Published",
			value: count(port.published),
			note: port.unchanged > 0 && `${count(port.unchanged)} unchanged`,
		},
		{ name: "Rejects", value: count(port.rejects), note: "gave no reading", tone: port.rejects > 0 && "warn" },
		{ name: "Refused", value: count(port.refused), note: "by the broker", tone: port.refused > 0 && "bad" },
		{
			name: "Commands",
			value: count(port.commands),
			note: port.dropped_commands > 0 && `${count(port.dropped_commands)} dropped`,
		},
		{
			name: "Times opened",
			value: count(port.opens),
			note: port.timeouts > 0 && `${count(port.timeouts)} polls unanswered`,
		},
	);
}

/**
 * @param {string} title
 * @param {SerialSample | undefined} seen
 */
function sample(title, seen) {
	return h(
		"div.sample",
		null,
		h("h3", null, title, muted(` · ${seen ? ago(seen.time) : "none yet"}`)),
		seen?.text && h("pre", { dir: "ltr" }, seen.text),
		seen?.reason && paragraph(muted(sentence(seen.reason))),
	);
}

/** @param {ModbusUnit[]} all */
function units(all) {
	/** @param {number} n */
	const faults = (n) => amount(n, count, "warn");
	return table("Modbus units", all, (unit) => unit.name, [
		{
			name: "Modbus unit",
			kind: "wide",
			cell: (unit) => [unit.name, small(unit.cause ? sentence(unit.cause) : literal(unit.topic))],
		},
		{ name: "State", cell: linkBadge },
		{ name: "Unit id", kind: "number", cell: (unit) => `${unit.unit_id}` },
		{ name: "Readings", kind: "number", cell: (unit) => amount(unit.readings) },
		{ name: "Timeouts", kind: "number", cell: (unit) => faults(unit.timeouts) },
		{ name: "Bad replies", kind: "number", cell: (unit) => faults(unit.bad_replies) },
		{ name: "Exceptions", kind: "number", cell: (unit) => faults(unit.exceptions) },
	]);
}
