import * as api from "../api.js";
import { failedWith } from "../lib/http.js";
import { redraw } from "../lib/screen.js";

const KEPT_MAX = 100;
const KEPT_BYTES_MAX = 8 << 20;
const DRAW_MS = 250;
const RETRY_MS = 3000;

/** The latest messages on a filter. It is subscribed only while somebody is looking. */
export class Feed {
	filter = "";
	paused = false;
	live = false;
	/** @type {(Message & { number: number })[]} newest first */
	messages = [];
	total = 0;
	missed = 0;
	/** @type {Error | undefined} */
	error;

	#ended;
	#stream = new AbortController();
	#retryTimer = 0;
	#drawTimer = 0;

	/** @param {AbortSignal} ended */
	constructor(ended) {
		this.#ended = ended;
		ended.addEventListener("abort", () => this.#connect());
		document.addEventListener("visibilitychange", () => this.#connect(), { signal: ended });
	}

	/** @param {string} filter */
	start(filter) {
		Object.assign(this, { filter, paused: false, error: undefined });
		this.clear();
		this.#connect();
	}

	clear() {
		Object.assign(this, { messages: [], total: 0, missed: 0 });
		redraw();
	}

	togglePause() {
		this.paused = !this.paused;
		this.#connect();
		redraw();
	}

	/** Ends the stream, and opens a new one if one is wanted. */
	#connect() {
		this.#stream.abort();
		clearTimeout(this.#retryTimer);
		this.live = false;
		if (this.paused || document.hidden || this.#ended.aborted) return;

		const { signal } = (this.#stream = new AbortController());
		let missedBefore = 0;
		const watching = api.watch(this.filter || "#", signal, {
			ready: () => {
				Object.assign(this, { live: true, error: undefined });
				redraw();
			},
			message: (message) => this.#add(message),
			dropped: ({ count }) => {
				this.missed += count - missedBefore;
				missedBefore = count;
			},
		});
		watching.catch((error) => signal.aborted || this.#fail(error));
	}

	/** @param {Message} message */
	#add(message) {
		let bytes = 0;
		const older = this.messages.slice(0, KEPT_MAX - 1).filter(({ size }) => (bytes += size) <= KEPT_BYTES_MAX);
		this.messages = [{ ...message, number: ++this.total }, ...older];
		if (this.#drawTimer) return;
		this.#drawTimer = setTimeout(() => {
			this.#drawTimer = 0;
			redraw();
		}, DRAW_MS);
	}

	/** @param {Error} error */
	#fail(error) {
		Object.assign(this, { live: false, error });
		if (!failedWith(error, "invalid")) this.#retryTimer = setTimeout(() => this.#connect(), RETRY_MS);
		redraw();
	}
}
