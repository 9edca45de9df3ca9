// The whole screen is one function of the state. Whoever changes the state
// calls redraw.

import { render } from "./dom.js";

/** @type {(() => void) | undefined} */
let draw;
let queued = false;
let wantedScroll = 0;

/**
 * @param {Element} root
 * @param {() => View} view
 */
export function mount(root, view) {
	draw = () => {
		const focused = document.activeElement;
		render(root, view());
		if (focused && !focused.isConnected && document.activeElement === document.body) focusHeading();
		if (wantedScroll && !root.querySelector(".skeleton")) {
			scrollTo(0, wantedScroll);
			wantedScroll = 0;
		}
	};
	draw();
}

/** Draws once, after the code that is running now. */
export function redraw() {
	if (queued) return;
	queued = true;
	queueMicrotask(() => {
		queued = false;
		draw?.();
	});
}

/** Gives the keyboard a place to go on from, and has a screen reader say where that is. */
export function focusHeading() {
	document.querySelector("h1")?.focus({ preventScroll: true });
}

/**
 * Scrolls to the top now, and down again once the page has its data.
 * @param {number} y
 */
export function scrollWhenDrawn(y) {
	scrollTo(0, 0);
	wantedScroll = y;
}
