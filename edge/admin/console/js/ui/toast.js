import { render } from "../lib/dom.js";
import { messageOf } from "../lib/http.js";
import { notice } from "./parts.js";

const SHOWN_MS = 6000;

let timer = 0;

/**
 * Says briefly how an action went, in place of what was said before.
 * @param {"good" | "info" | "bad"} tone
 * @param {View} text
 */
export function toast(tone, text) {
	const region = document.getElementById("toasts");
	if (!region) return;
	render(region, notice(tone, text));
	clearTimeout(timer);
	timer = setTimeout(render, SHOWN_MS, region, null);
}

/** @param {unknown} error */
export const toastError = (error) => toast("bad", messageOf(error));
