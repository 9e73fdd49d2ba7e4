// The dialog in which an unmapped code gets its concept.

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
  const query = new URLSearchParams({ text: search.value.trim(), domain: code.domain });
  try {
    const found = await ask(`${table.dataset.url}/concepts?${query}`);
    const none = element("p", { className: "empty" }, "No standard concept was found. Words must match whole.");
    if (isLatest()) list.replaceChildren(...(found.length ? found.map(choice) : [none]));
  } catch (error) {
    if (isLatest()) tell(refusal, error.message);
  }
}, 200);

table.addEventListener("click", ({ target }) => {
  if (!target.matches("button")) return;
  row = target.closest("tr");
  code = JSON.parse(row.dataset.code);
  byId("dialog-title").textContent = `Concept for ${code.code}${code.name && `: ${code.name}`}`;
  form.reset();
  search.value = code.name || code.code;
  list.replaceChildren(element("p", { className: "empty" }, "Searching…"));
  tell(refusal, "");
  dialog.showModal();
  find();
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
  const mapping = { vocabulary: code.vocabulary, code: code.code, concept: Number(chosen.value) };
  try {
    const { file } = await ask(`${table.dataset.url}/mappings`, { ...mapping, is_shared: Boolean(form.shared?.checked) });
    const saved = element("div", { className: "reason" }, `Saved to ${file}. The next run applies it.`);
    const badge = element("span", { className: "badge published" }, mapping.concept ? "mapped" : "left unmapped");
    row.querySelector(".concept").replaceChildren(badge, ` ${chosen.title}`, saved);
    dialog.close();
  } catch (error) {
    tell(refusal, error.message);
  }
});
