// Values that the browser keeps, or else that last until the page is closed.

/** @type {Map<string, string>} */
const fallback = new Map();

/** @param {string} key */
export function recall(key) {
	try {
		return localStorage.getItem(key) ?? "";
	} catch {
		return fallback.get(key) ?? "";
	}
}

/**
 * @param {string} key
 * @param {string} value
 */
export function keep(key, value) {
	try {
		localStorage.setItem(key, value);
	} catch {
		fallback.set(key, value);
	}
}
