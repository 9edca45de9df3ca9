// Addresses look like #/session?id=a%2Fb. Names go in the query, where no
// browser or proxy takes "/" or ".." for part of a path.

/** @typedef {Record<string, string | number | undefined>} Query */

/**
 * Encodes the values that are not empty, with the question mark if there are any.
 * @param {Query} query
 */
export function queryString(query) {
	const pairs = Object.entries(query).flatMap(([name, value]) => (value ? [[name, `${value}`]] : []));
	return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/**
 * @param {string} page
 * @param {Query} [query]
 */
export function href(page, query = {}) {
	return `#/${page}${queryString(query)}`;
}

export function currentRoute() {
	const [page = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
	return { page, params: new URLSearchParams(query.join("?")) };
}

/**
 * Keeps the page's state in its address, for a reload or the back button.
 * @param {Query} query
 */
export function remember(query) {
	history.replaceState(null, "", href(currentRoute().page, query));
}

/**
 * Returns the token in a login link, or in its fragment.
 * @param {string} link
 */
export function tokenIn(link) {
	const fragment = /^[^#]*#(token=.*)/.exec(link)?.[1];
	return new URLSearchParams(fragment).get("token") ?? undefined;
}
