// A form with `data-post` is sent as JSON. The answer is a message to show, or an address to go to.

import { ask, element } from "./page.js";

addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.post) return;
  event.preventDefault();
  const [fields, button] = [Object.fromEntries(new FormData(form)), event.submitter];
  const say = (text, kind, role) => {
    form.querySelector(".answer")?.remove();
    form.append(element("pre", { className: `answer notice ${kind}`, role }, text));
  };
  button.disabled = true;
  say("Working…", "", "status");
  try {
    const answer = await ask(form.dataset.post, fields);
    answer.location ? location.assign(answer.location) : say(answer.message, "", "status");
  } catch (error) {
    say(error.message, "bad", "alert");
  }
  button.disabled = false;
});
