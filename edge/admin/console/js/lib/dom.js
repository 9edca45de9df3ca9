// A view is a tree of plain objects. Rendering changes only what differs from
// the page, so focus, selection and half-typed input outlive a refresh. Strings
// only ever become text nodes.

import { printable } from "./text.js";

/**
 * @typedef {(event: never) => unknown} Handler
 * @typedef {Record<string, string | number | boolean | undefined | Handler>} Props
 *   Attributes and on... handlers. A `key` ties an element to its data among siblings.
 * @typedef {{ tag: string, props: Props, children: Child[] }} Tag
 * @typedef {Tag | string} Child
 * @typedef {Child | false | null | undefined | View[]} View
 */

const SVG = "http://www.w3.org/2000/svg";
const HTML = "http://www.w3.org/1999/xhtml";

/** @type {WeakMap<Node, Tag>} */
const rendered = new WeakMap();

/**
 * Describes an element.
 * @param {string} selector a tag name and any classes, as in "td.number"
 * @param {Props | null} [props]
 * @param {View[]} children
 * @returns {Tag}
 */
export function h(selector, props, ...children) {
	const [tag = "", ...classes] = selector.split(".");
	const names = [...classes, props?.class].filter(Boolean).join(" ");
	return { tag, props: { ...props, class: names || undefined }, children: flatten(children) };
}

/**
 * Makes the children of root match view.
 * @param {Element} root
 * @param {View} view
 */
export function render(root, view) {
	const focused = document.activeElement;
	patchChildren(root, flatten(view));
	if (focused instanceof HTMLElement && focused !== document.activeElement && focused.isConnected) {
		focused.focus({ preventScroll: true }); // moving an element blurs it
	}
}

/**
 * What is absent keeps its place as empty text, so that its siblings keep theirs.
 * @param {View} view
 * @returns {Child[]}
 */
function flatten(view) {
	return Array.isArray(view) ? view.flatMap(flatten) : [view || ""];
}

/**
 * @param {Child | undefined} child
 * @param {number} place among the siblings that have no key
 */
function identity(child, place) {
	if (typeof child !== "object") return `${place}`;
	return child.props.key === undefined ? `${child.tag} ${place}` : `${child.tag}=${child.props.key}`;
}

/** @param {(Child | undefined)[]} siblings */
function identities(siblings) {
	let place = 0;
	return siblings.map((child) => {
		const keyed = typeof child === "object" && child.props.key !== undefined;
		return identity(child, keyed ? place : place++);
	});
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function patchChildren(parent, children) {
	const present = [...parent.childNodes];
	const spare = new Map(identities(present.map((node) => rendered.get(node))).map((id, i) => [id, present[i]]));
	const wanted = identities(children);
	const nodes = children.map((child, i) => {
		const id = wanted[i] ?? "";
		const node = spare.get(id) ?? create(parent, child);
		spare.delete(id);
		// What a text area holds is sent on, so it must stay as it is.
		patch(node, typeof child === "string" && parent.localName !== "textarea" ? printable(child) : child);
		return node;
	});

	const kept = new Set(nodes);
	for (const node of present) if (!kept.has(node)) node.remove();
	let next = parent.firstChild;
	for (const node of nodes) {
		if (node === next) next = node.nextSibling;
		else parent.insertBefore(node, next);
	}
}

/**
 * @param {Element} parent
 * @param {Child} child
 * @returns {ChildNode}
 */
function create(parent, child) {
	if (typeof child === "string") return document.createTextNode("");
	return document.createElementNS(child.tag === "svg" || parent.namespaceURI === SVG ? SVG : HTML, child.tag);
}

/**
 * @param {ChildNode} node
 * @param {Child} child
 */
function patch(node, child) {
	if (typeof child === "string") {
		if (node.nodeValue !== child) node.nodeValue = child;
	} else if (node instanceof Element) {
		const before = rendered.get(node)?.props ?? {};
		rendered.set(node, child);
		for (const name of Object.keys({ ...before, ...child.props })) {
			if (name !== "key" && child.props[name] !== before[name]) setProp(node, name, child.props[name]);
		}
		patchChildren(node, child.children);
	}
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {Props[string]} value
 */
function setProp(element, name, value) {
	if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
	else if (value === undefined || value === false) element.removeAttribute(name);
	else element.setAttribute(name, value === true && !name.startsWith("aria-") ? "" : `${value}`);
}
