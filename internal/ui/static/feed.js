// A Feed keeps one answer of the server fresh, while the page is visible.

const interval = 1000;

export class Feed {
  /** The last answer. It outlives an error, unless that says that the question has no answer. */
  data;
  /** The cluster has changed since `data`, and a newer answer is not about to follow. */
  lags = false;
  /** The cluster is working on an answer. */
  asking = false;
  /** Why the last request failed, if it did. */
  error;
  /** `schedctl ui` itself did not answer, or no longer accepts this URL. */
  orphaned = false;

  #onChange;
  #timeout;
  #url;
  #stop;

  /** A suspended server keeps its connections open, so only the `timeout` tells that it is gone. */
  constructor(onChange, timeout = 30000) {
    this.#onChange = onChange;
    this.#timeout = timeout;
  }

  /** Polls api/NAME, in place of whatever it polled before. */
  follow(name, parameters) {
    const url = `api/${name}?${new URLSearchParams(parameters)}`;
    if (url !== this.#url) this.#poll((this.#url = url));
  }

  /** Has the cluster asked again, though it has not rested. */
  insist() {
    this.#poll(`${this.#url}&now`);
  }

  clear() {
    this.#stop?.abort();
    this.data = this.error = this.#url = undefined;
    this.lags = this.asking = false;
  }

  async #poll(first) {
    this.#stop?.abort();
    const { signal } = (this.#stop = new AbortController());
    const last = {};
    for (let url = first; !signal.aborted; url = this.#url) {
      const start = performance.now();
      if (await this.#fetch(url, signal, last)) this.#onChange();
      // The server holds a request back while it waits for the cluster. What is slow to fetch or draw is refreshed less often.
      await rest(this.asking && !this.error && !this.data ? 100 : Math.max(interval, Math.min(2 * (performance.now() - start), 3000)));
    }
  }

  async #fetch(url, stopped, last) {
    let response, text;
    try {
      const signal = AbortSignal.any([stopped, AbortSignal.timeout(this.#timeout)]);
      response = await fetch(url, { signal, headers: last.tag ? { 'If-None-Match': last.tag } : {} });
      text = await response.text();
    } catch {
      [response, text] = [undefined, 'schedctl ui does not answer.'];
    }
    if (stopped.aborted || response?.status === 304) return false;
    last.tag = response?.ok && response.headers.get('ETag');
    if (text === last.text) return false;
    last.text = text;

    this.orphaned = !response || response.status === 403;
    this.error = response?.ok ? undefined : text.trim();
    if (response?.ok) {
      const { value, lags, asking } = JSON.parse(text);
      // The server forgets an answer while the page is hidden. Until it has a new one, the old one lags.
      Object.assign(this, { data: value ?? this.data, lags: lags || Boolean(!value && this.data), asking });
    } else if (response?.status === 400 || response?.status === 404) {
      Object.assign(this, { data: undefined, lags: false, asking: false });
    }
    return true;
  }
}

async function rest(milliseconds) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
  }
}
