// Keeps a waiting page up to date, and loads the page that was asked for once it is the visitor's turn.

(() => {
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const pollUrl = new URL(`../${script.dataset.room}`, script.src);
  const AFTER_FAILURE = 3;

  /** When the countdown reaches zero, by `performance.now()`. 0 if there is none. */
  let deadline = 0;

  /** Changes only what differs, so that a screen reader does not repeat itself. @type {(name: string, text: string) => void} */
  function show(name, text) {
    for (const element of document.querySelectorAll(`[data-levee="${name}"]`)) {
      if (element.textContent !== text) element.textContent = text;
    }
  }

  /** Ignores a small difference, which would only make the countdown stutter. @param {number | null} seconds */
  function expect(seconds) {
    const next = seconds ? performance.now() + seconds * 1000 : 0;
    if (!next || Math.abs(next - deadline) > 1500) deadline = next;
    showCountdown();
  }

  function showCountdown() {
    const seconds = Math.max(0, Math.ceil((deadline - performance.now()) / 1000));
    const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
    const two = (/** @type {number} */ number) => String(number).padStart(2, "0");
    show("countdown", deadline && hours < 48 ? `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(seconds % 60)}` : "");
  }

  async function poll() {
    let retry = AFTER_FAILURE;
    try {
      const response = await fetch(pollUrl, { cache: "no-store", signal: AbortSignal.timeout(10_000) });
      // A reload repeats the request with its method, so a form is sent as a form.
      if (response.status === 404) return location.reload();
      /** @type {{reload?: true, words: Record<string, string>, wait_seconds: number | null, retry_seconds: number}} */
      const answer = await response.json();
      if (answer.reload) return location.reload();
      for (const [name, text] of Object.entries(answer.words)) show(name, text);
      expect(answer.wait_seconds);
      retry = answer.retry_seconds;
    } catch {
      // The ticket keeps its place while the network or a node is away.
    }
    setTimeout(poll, retry * 1000);
  }

  expect(Number(script.dataset.wait));
  setInterval(showCountdown, 250);
  setTimeout(poll, Number(script.dataset.retry) * 1000);
})();
