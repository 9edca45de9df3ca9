import { redraw } from "./screen.js";

/**
 * @template T
 * @typedef {object} Polled
 * @property {T | undefined} data the latest answer, which outlives a failure
 * @property {Error | undefined} error
 * @property {() => Promise<void>} refresh asks now, and abandons an earlier request
 */

/**
 * Keeps a value fresh until signal is aborted. One request runs at a time, and
 * none while the tab is hidden.
 * @template T
 * @param {AbortSignal} signal
 * @param {number} intervalMs
 * @param {(signal: AbortSignal) => Promise<T>} load
 * @returns {Polled<T>}
 */
export function poll(signal, intervalMs, load) {
	/** @type {Polled<T>} */
	const polled = { data: undefined, error: undefined, refresh };
	let round = new AbortController();
	let timer = 0;

	function stop() {
		round.abort();
		clearTimeout(timer);
	}

	async function refresh() {
		stop();
		if (signal.aborted || document.hidden) return;
		const mine = (round = new AbortController());
		const outcome = await load(mine.signal).then(
			(data) => ({ data, error: undefined }),
			(error) => ({ error }),
		);
		if (mine.signal.aborted) return;
		Object.assign(polled, outcome);
		timer = setTimeout(refresh, intervalMs);
		redraw();
	}

	signal.addEventListener("abort", stop);
	document.addEventListener("visibilitychange", refresh, { signal });
	refresh();
	return polled;
}

/**
 * Returns a function that runs action once calls of it have paused, as typing does.
 * @template T
 * @param {AbortSignal} signal
 * @param {(value: T) => void} action
 * @returns {(value: T) => void}
 */
export function debounce(signal, action) {
	let timer = 0;
	return (value) => {
		clearTimeout(timer);
		timer = setTimeout(() => signal.aborted || action(value), 200);
	};
}
