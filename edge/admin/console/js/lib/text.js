// Client ids, topics and payloads come from strangers. Some characters in them
// would draw nothing, or reorder what is around them; these get a name instead.

const DECEPTIVE = /(?![\n\t ])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;
const HIDDEN = /(^ | $|(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** @type {Record<string, string>} */
const NAMES = { " ": "␣", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** @param {string} character */
function nameOf(character) {
	const hex = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
	return NAMES[character] ?? `\\u{${hex}}`;
}

/**
 * Names every deceptive character, and leaves lines and tabs as they are.
 * @param {string} text
 */
export function printable(text) {
	return text.replace(DECEPTIVE, nameOf);
}

/**
 * Splits text into plain runs and the names of what would not be seen in one
 * line, which includes a space at either end.
 * @param {string} text
 */
export function reveal(text) {
	return text
		.split(HIDDEN)
		.map((run, i) => (i % 2 ? { text: nameOf(run), named: true } : { text: run, named: false }))
		.filter((run) => run.text);
}
