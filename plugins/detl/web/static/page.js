// What the pages' scripts share. Text only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function tell(notice, text) {
  notice.textContent = text;
  notice.hidden = !text;
}

/** With a body, a POST. A failure is thrown in the server's words. */
export async function request(url, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, body && post).catch(() => {
    throw Object.assign(new Error("The server does not answer."), { isUnanswered: true });
  });
  if (!response.ok) {
    const answer = await response.json().catch(() => ({}));
    const error = new Error(answer.detail ?? `The server answered with ${response.status}.`);
    throw Object.assign(error, { status: response.status, isUnanswered: !answer.detail }); // then it was a proxy's
  }
  return response;
}

export const ask = async (url, body) => (await request(url, body)).json();

/** Runs the job once calls have paused, never twice at a time. The job can ask whether it is still the latest. */
export function whenIdle(job, pause) {
  let timer;
  let calls = 0;
  let running = Promise.resolve();
  return () => {
    const call = ++calls;
    const isLatest = () => call === calls;
    clearTimeout(timer);
    timer = setTimeout(() => (running = running.then(() => isLatest() && job(isLatest))), pause);
  };
}
