import { href } from "../lib/router.js";
import { link, pageHeader } from "../ui/parts.js";

/** @type {Page} */
export function unknownPage() {
	return () => pageHeader("No such page", ["The address may be mistyped. ", link(href(""), "Go to the overview.")]);
}
