// The frame around every page.

import { logOut, readOnly } from "./access.js";
import { h } from "./lib/dom.js";
import { timeOfDay } from "./lib/format.js";
import { failedWith } from "./lib/http.js";
import { href } from "./lib/router.js";
import { focusHeading, redraw } from "./lib/screen.js";
import { currentTheme, nextTheme } from "./lib/theme.js";
import { troubles } from "./troubles.js";
import { icon } from "./ui/icon.js";
import { badge, notice, small } from "./ui/parts.js";

/** @import { Login } from "../api-types.js" */

export const AWAY_ADVICE = "Check that Limpet is running and that your tunnel is open. The console keeps trying.";

/** @type {{ page: string, name: string, picture: IconName }[]} */
const SECTIONS = [
	{ page: "", name: "Overview", picture: "overview" },
	{ page: "sessions", name: "Sessions", picture: "sessions" },
	{ page: "bridges", name: "Bridges", picture: "bridges" },
	{ page: "serial", name: "Serial ports", picture: "serial" },
	{ page: "topics", name: "Topics", picture: "topics" },
];

/** @param {string} caption */
export function brand(caption) {
	return h(
		"div.brand",
		null,
		h("img", { src: "icon.svg", alt: "" }),
		h("div", null, h("strong", null, "Limpet"), small(caption)),
	);
}

/**
 * @param {{ login: Login, status: Polled<Status>, section: string, key: number }} frame
 *   A new key starts the content afresh.
 * @param {View} content
 */
export function shell({ login, status, section, key }, content) {
	const away = failedWith(status.error, "unreachable");
	return h(
		"div.shell",
		null,
		h("button.button.skip", { onclick: focusHeading }, "Skip to the content"),
		h("header.sidebar", null, h("div", null, brand(login.node_id), navigation(section, status.data), settings())),
		h("main", null, away && awayNotice(status.data), h("div.stack", { key, class: away && "stale" }, content)),
	);
}

/** @param {Status | undefined} last */
function awayNotice(last) {
	const text = last ? `What you see is from ${timeOfDay(last.time)}. ${AWAY_ADVICE}` : AWAY_ADVICE;
	return h("div.away", { role: "alert" }, notice("bad", "The gateway does not answer", text));
}

/**
 * @param {string} section
 * @param {Status | undefined} status
 */
function navigation(section, status) {
	const all = status ? troubles(status) : [];
	const links = SECTIONS.map(({ page, name, picture }) => {
		const problems = all.filter((trouble) => (trouble.page ?? "") === page).length;
		return h(
			"a",
			{ href: href(page), "aria-current": page === section && "page" },
			icon(picture),
			name,
			problems > 0 && h("span.count", null, `${problems}`, h("span.unseen", null, " to attend to")),
		);
	});
	return h("nav.menu", { "aria-label": "Pages" }, links);
}

function settings() {
	const changeTheme = () => {
		nextTheme();
		redraw();
	};
	return h(
		"div.menu",
		null,
		readOnly() && badge("info", "Read-only"),
		h("button", { onclick: changeTheme }, icon("theme"), h("span", null, `Theme: ${currentTheme()}`)),
		h("button", { onclick: logOut }, icon("leave"), h("span", null, "Log out")),
	);
}
