// Requests to the admin API. A login is a cookie, which goes with them by itself, and a key.

import { sentence } from "./format.js";
import { queryString } from "./router.js";
import { keep, recall } from "./storage.js";

const BASE = "api/v1/";
const STORAGE_KEY = "limpet-key";
const READ_TIMEOUT_MS = 10_000;
const CHANGE_TIMEOUT_MS = 60_000;
const SILENCE_MS = 12_000; // a stream has a heartbeat every 5 s

/** A failed request, with a message that is fit to show. */
class ApiError extends Error {
	/**
	 * @param {string} code the API's, or "unreachable"
	 * @param {string} message
	 */
	constructor(code, message) {
		super(message);
		this.code = code;
	}
}

/**
 * @param {unknown} error
 * @param {string} code
 */
export const failedWith = (error, code) => error instanceof ApiError && error.code === code;

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : `${error}`);

/** @param {string} key */
export const useKey = (key) => keep(STORAGE_KEY, key);

const unreachable = () => new ApiError("unreachable", "The gateway does not answer.");

/**
 * @param {string} path
 * @param {RequestInit} init
 */
async function send(path, init) {
	const headers = { "Limpet-Key": recall(STORAGE_KEY), "Content-Type": "application/json" };
	const response = await fetch(BASE + path, { cache: "no-store", headers, ...init }).catch(() => undefined);
	if (response?.ok) return response;
	// A proxy in between may answer with anything.
	const problem = await response?.json().catch(() => undefined);
	if (!problem?.error) throw unreachable();
	throw new ApiError(problem.code, sentence(problem.error));
}

/** @param {Response} response */
async function contentOf(response) {
	if (response.status === 204) return undefined;
	return response.json().catch(() => Promise.reject(unreachable()));
}

/**
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} signal
 */
export async function get(path, query, signal) {
	const bounded = AbortSignal.any([signal, AbortSignal.timeout(READ_TIMEOUT_MS)]);
	return contentOf(await send(path + queryString(query), { signal: bounded }));
}

/**
 * Has the browser save an answer, which a link could not do without the key.
 * @param {string} path
 * @param {string} name of the file
 */
export async function download(path, name) {
	const response = await send(path, { signal: AbortSignal.timeout(CHANGE_TIMEOUT_MS) });
	const href = URL.createObjectURL(await response.blob());
	Object.assign(document.createElement("a"), { href, download: name }).click();
	setTimeout(() => URL.revokeObjectURL(href), CHANGE_TIMEOUT_MS);
}

/**
 * @param {string} path
 * @param {object} [body]
 */
export async function post(path, body = {}) {
	const response = await send(path, {
		method: "POST",
		body: JSON.stringify(body),
		signal: AbortSignal.timeout(CHANGE_TIMEOUT_MS),
	});
	return contentOf(response);
}

/**
 * Reads server-sent events until the stream fails or falls silent. EventSource
 * would notice no silence, and hides why a request was refused.
 * @param {string} path
 * @param {Query} query
 * @param {AbortSignal} signal
 * @param {(event: string, data: string) => void} receive
 * @returns {Promise<never>}
 */
export async function follow(path, query, signal, receive) {
	const silence = new AbortController();
	/** @type {<T>(answer: Promise<T> | undefined) => Promise<T | undefined>} */
	const inTime = async (answer) => {
		const timer = setTimeout(() => silence.abort(), SILENCE_MS);
		return answer?.finally(() => clearTimeout(timer));
	};
	const response = await inTime(send(path + queryString(query), { signal: AbortSignal.any([signal, silence.signal]) }));
	const reader = response?.body?.pipeThrough(new TextDecoderStream()).getReader();
	let partial = "";
	let event = "message";
	for (;;) {
		const chunk = await inTime(reader?.read()).catch(() => undefined);
		if (!chunk || chunk.done) throw unreachable();
		const lines = (partial + chunk.value).split("\n");
		partial = lines.pop() ?? "";
		for (const line of lines) {
			if (line.startsWith("event:")) event = line.slice("event:".length).trim();
			else if (line.startsWith("data:")) receive(event, line.slice("data:".length));
			else if (!line) event = "message";
		}
	}
}
