// The buttons that link, split and undo.

import { ask, byId, request, tell } from "./page.js";

/** A pair can stand in both tables. The one that was clicked in stays, so that nothing moves under the pointer. */
async function showAnew(id) {
  const page = new DOMParser().parseFromString(await (await request(location.href)).text(), "text/html");
  byId(id)?.replaceWith(page.getElementById(id) ?? "");
}

addEventListener("click", async ({ target }) => {
  const { decision } = target.dataset ?? {};
  if (decision === undefined) return;
  const row = target.closest("tr");
  const [told, { url, pair, seen }] = [byId("told"), row.dataset];
  target.disabled = true;
  try {
    tell(told, (await ask(url, { ...JSON.parse(pair), decision, was: seen })).message);
    told.classList.remove("bad");
    row.dataset.seen = row.querySelector(".word").textContent = decision;
    for (const button of row.querySelectorAll("button")) button.hidden = !decision === !button.dataset.decision;
    row.querySelector("button:not([hidden])").focus();
    await showAnew(row.closest("#sheet") ? "pairs" : "sheet");
  } catch (error) {
    tell(told, error.message);
    told.classList.add("bad");
    told.scrollIntoView({ block: "nearest" });
  }
  target.disabled = false;
});
