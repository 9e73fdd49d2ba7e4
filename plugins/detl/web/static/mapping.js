// Giving a code its concept, from a suggestion or in a dialog, and taking that back.

import { ask, byId, element, tell, whenIdle } from "./page.js";

const [table, dialog, form, search, list, refusal] = ["codes", "dialog", "mapping", "search", "concepts", "refusal"].map(byId);
let row;
let code;

function choice(concept) {
  const about = [concept.concept_id, concept.domain, concept.vocabulary, concept.code].join(" · ");
  const button = element("input", { type: "radio", name: "concept", value: concept.concept_id, title: concept.name });
  return element("label", {}, button, element("span", {}, concept.name, element("div", { className: "reason" }, about)));
}

const find = whenIdle(async (isLatest) => {
  const query = new URLSearchParams({ text: search.value.trim(), domain: code.domain, unit: code.unit, specimen: code.specimen });
  try {
    const found = await ask(`${table.dataset.url}/concepts?${query}`);
    const none = element("p", { className: "empty" }, "No standard concept was found.");
    if (isLatest()) list.replaceChildren(...(found.length ? found.map(choice) : [none]));
  } catch (error) {
    if (isLatest()) tell(refusal, error.message);
  }
}, 200);

/** If someone else has mapped the code meanwhile, that is told first. Asking again then replaces theirs. */
async function send(ofRow, path, more, label, name) {
  const { vocabulary, code, seen, name: own } = JSON.parse(ofRow.dataset.code);
  const remember = (seen) => (ofRow.dataset.code = JSON.stringify({ ...JSON.parse(ofRow.dataset.code), seen }));
  try {
    const { message } = await ask(`${table.dataset.url}/${path}`, { vocabulary, code, seen, name: own, ...more });
    const badge = element("span", { className: "badge published" }, label);
    ofRow.querySelector(".concept").replaceChildren(badge, ` ${name}`, element("div", { className: "reason" }, message));
    ofRow.querySelector("[data-do=accept]")?.remove();
    remember("concept" in more ? [more.concept] : []);
  } catch (error) {
    if (error.status !== 409) throw error;
    remember(null);
    throw new Error(`${error.message} To go on all the same, do it once more.`);
  }
}

const save = (ofRow, concept, name, is_shared) => send(ofRow, "mappings", { concept, is_shared }, concept ? "mapped" : "left unmapped", name);

const actions = {
  accept: (button, ofRow) => save(ofRow, Number(button.value), button.title, false),
  async remove(button, ofRow) {
    await send(ofRow, "mappings/remove", {}, "removed", "");
    button.remove();
    const more = byId("more"); // the later mappings have each moved up a place
    if (more) more.search = more.search.replace(/start=(\d+)/, (_, start) => `start=${start - 1}`);
  },
  async find(_, ofRow) {
    [row, code] = [ofRow, JSON.parse(ofRow.dataset.code)];
    byId("dialog-title").textContent = `Concept for ${code.code}${code.name && `: ${code.name}`}`;
    tell(byId("facts"), [code.specimen, code.values, code.unit].filter(Boolean).join(" · "));
    form.reset();
    search.value = code.name || code.code;
    list.replaceChildren(element("p", { className: "empty" }, "Searching…"));
    tell(refusal, "");
    dialog.showModal();
    find();
  },
};

table.addEventListener("click", ({ target }) => {
  const ofRow = target.closest("tr");
  if (!target.matches("button")) return;
  ofRow.querySelector("[role=alert]")?.remove();
  actions[target.dataset.do](target, ofRow).catch((error) => {
    ofRow.querySelector(".concept").append(element("pre", { className: "notice bad", role: "alert" }, error.message));
  });
});

search.addEventListener("input", find);
search.addEventListener("keydown", (event) => {
  if (["ArrowDown", "Enter"].includes(event.key)) {
    event.preventDefault();
    list.querySelector("input")?.click();
    list.querySelector("input")?.focus();
  }
});
byId("cancel").addEventListener("click", () => dialog.close());

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const chosen = form.querySelector("[name=concept]:checked");
  try {
    await save(row, Number(chosen.value), chosen.title, Boolean(form.shared?.checked));
    dialog.close();
  } catch (error) {
    tell(refusal, error.message);
  }
});
