// Starts the console, and opens the page that the address names.

import { access, logIn, onAccessChange } from "./access.js";
import { followStatus } from "./gateway.js";
import { currentRoute, tokenIn } from "./lib/router.js";
import { focusHeading, mount, redraw, scrollWhenDrawn } from "./lib/screen.js";
import { restoreTheme } from "./lib/theme.js";
import { bridgesPage } from "./pages/bridges.js";
import { deadLettersPage } from "./pages/dead-letters.js";
import { livePage } from "./pages/live.js";
import { loginPage } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { retainedPage } from "./pages/retained.js";
import { serialPage } from "./pages/serial.js";
import { sessionPage } from "./pages/session.js";
import { sessionsPage } from "./pages/sessions.js";
import { unknownPage } from "./pages/unknown.js";
import { shell } from "./shell.js";
import { closeDialogs } from "./ui/dialog.js";

/** @import { Visit } from "./gateway.js" */

/** @type {Map<string, { title: string, section: string, open: Page }>} */
const ROUTES = new Map([
	["", { title: "Overview", section: "", open: overviewPage }],
	["sessions", { title: "Sessions", section: "sessions", open: sessionsPage }],
	["session", { title: "Session", section: "sessions", open: sessionPage }],
	["bridges", { title: "Bridges", section: "bridges", open: bridgesPage }],
	["dead-letters", { title: "Dead letters", section: "bridges", open: deadLettersPage }],
	["serial", { title: "Serial ports", section: "serial", open: serialPage }],
	["topics", { title: "Retained values", section: "topics", open: retainedPage }],
	["live", { title: "Live view", section: "topics", open: livePage }],
]);
const UNKNOWN = { title: "No such page", section: "none", open: unknownPage };

let leaveLogin = new AbortController();
let leavePage = new AbortController();
let visits = 0;
/** The page before this one, which the way back finds as it was. */
let left = { url: "", scrollY: 0 };

/** @type {Visit["status"] | undefined} */
let polledStatus;

/** @type {() => View} */
let view = loginPage;

function openPage() {
	leavePage.abort();
	closeDialogs();
	if (access.state !== "in" || !polledStatus) {
		view = loginPage;
		document.title = "Limpet";
		return;
	}
	leavePage = new AbortController();
	const [login, status, key] = [access.login, polledStatus, ++visits];
	const { page, params } = currentRoute();
	const { title, section, open } = ROUTES.get(page) ?? UNKNOWN;
	const content = open({ params, signal: leavePage.signal, status });
	view = () => shell({ login, status, section, key }, content());
	document.title = `${title} · ${login.node_id} · Limpet`;
	redraw();
}

/** Takes a login link's token out of the address, so that no bookmark or onlooker gets it. */
function takeToken() {
	const token = tokenIn(location.hash);
	if (token) history.replaceState(null, "", "#/");
	return token;
}

onAccessChange(() => {
	leaveLogin.abort();
	leaveLogin = new AbortController();
	polledStatus = access.state === "in" ? followStatus(leaveLogin.signal) : undefined;
	openPage();
});

addEventListener("hashchange", ({ oldURL, newURL }) => {
	const token = takeToken();
	if (token) logIn(token);
	const back = left.url === newURL ? left.scrollY : 0;
	left = { url: oldURL, scrollY };
	openPage();
	scrollWhenDrawn(back);
	queueMicrotask(focusHeading);
});

addEventListener("keydown", (event) => {
	const search = document.querySelector("input[type=search]");
	const typing = event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
	if (event.key !== "/" || typing || !(search instanceof HTMLElement)) return;
	event.preventDefault();
	search.focus();
});

history.scrollRestoration = "manual";
restoreTheme();
mount(document.getElementById("app") ?? document.body, () => view());
logIn(takeToken());
