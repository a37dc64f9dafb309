// A Feed keeps one answer of the server fresh, while the page is visible.

export class Feed {
  /** The last answer. It outlives an error, unless that says its subject is gone. */
  data;
  /** Why the last request failed, if it did. */
  error;
  /** `schedctl ui` itself did not answer, or no longer accepts this URL. */
  orphaned = false;

  #onChange;
  #stop;

  constructor(onChange) {
    this.#onChange = onChange;
  }

  /**
   * Polls api/NAME, in place of whatever it polled before. With no interval it asks
   * once. Only the first request has the `extra` parameters.
   */
  async start(name, parameters, interval, extra) {
    this.#stop?.abort();
    const { signal } = (this.#stop = new AbortController());
    const last = {};
    do {
      const start = performance.now();
      const changed = await this.#fetch(`api/${name}?${new URLSearchParams({ ...parameters, ...extra })}`, signal, last);
      extra = undefined;
      if (signal.aborted) return;
      if (changed) this.#onChange();
      // What is slow to fetch or draw is refreshed less often.
      await rest(Math.max(interval ?? 0, Math.min(2 * (performance.now() - start), 3000)));
    } while (interval && !signal.aborted);
  }

  clear() {
    this.#stop?.abort();
    this.data = this.error = undefined;
  }

  async #fetch(url, signal, last) {
    let response, text;
    try {
      response = await fetch(url, { signal, headers: last.tag ? { 'If-None-Match': last.tag } : {} });
      text = await response.text();
    } catch {
      [response, text] = [undefined, 'schedctl ui does not answer.'];
    }
    if (signal.aborted || response?.status === 304) return false;
    last.tag = response?.ok && response.headers.get('ETag');
    if (text === last.text) return false;
    last.text = text;

    this.orphaned = !response || response.status === 403;
    this.error = response?.ok ? undefined : text.trim();
    if (response?.ok) this.data = JSON.parse(text);
    else if (response?.status === 404) this.data = undefined;
    return true;
  }
}

async function rest(milliseconds) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
  }
}
