// All that is shown until somebody is logged in.

import { access, logIn } from "../access.js";
import { h } from "../lib/dom.js";
import { tokenIn } from "../lib/router.js";
import { AWAY_ADVICE, brand } from "../shell.js";
import { button, field, form, input } from "../ui/controls.js";
import { card, code, muted, notice, paragraph } from "../ui/parts.js";
import { emptyState, skeleton } from "../ui/states.js";

export function loginPage() {
	return h("main.gate", null, card({}, brand("Gateway console"), content()));
}

function content() {
	if (access.state === "out") return loginForm(access.why);
	if (access.state !== "unreachable") return skeleton();

	return emptyState("bad", "The gateway does not answer", AWAY_ADVICE);
}

/** @param {string} [failure] */
function loginForm(failure) {
	/** @param {FormData} values */
	function submit(values) {
		const pasted = `${values.get("token")}`.trim();
		logIn(tokenIn(pasted) ?? pasted);
	}
	return form(
		submit,
		h("h1", { tabindex: -1 }, "Log in"),
		paragraph(
			muted("Run ", code("limpet login"), " on the gateway and open the link that it prints, or paste it here."),
		),
		field("Link or token", input({ type: "password", name: "token", required: true, autofocus: true })),
		failure && h("div", { role: "alert" }, notice("bad", failure)),
		button("Log in", "submit", { kind: "primary" }),
	);
}
