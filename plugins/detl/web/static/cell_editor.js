// The grid's editor for one cell: a text area, with completions and the row's problems below it.

import { element } from "./page.js";

const LIST = "completions";

/** `host` gives `complete(cell, before, isAsked)`, `takeTyped()`, and hears `typed(cell, text)` and `closed()`. */
export function cellEditor(host) {
  return (cell, onRendered, success, cancel) => {
    const typed = host.takeTyped();
    const input = element("textarea", { value: typed ?? cell.getValue() ?? "", spellcheck: false, role: "combobox" });
    const list = element("ul", { id: LIST, role: "listbox" });
    const popup = element("div", { className: "popup" }, input, list, element("div", { id: "live", role: "status" }));
    let offer = { items: [] };
    let chosen = 0;
    let isOpen = true;

    function show() {
      const option = (name, index) => element("li", { id: `${LIST}-${index}`, role: "option", ariaSelected: index === chosen }, name);
      list.replaceChildren(...offer.items.map(option));
      input.ariaExpanded = offer.items.length > 0;
      input.setAttribute("aria-activedescendant", `${LIST}-${chosen}`);
      input.style.height = 0;
      input.style.height = `${input.scrollHeight + 4}px`;
    }

    function suggest(isAsked) {
      offer = host.complete(cell, input.value.slice(0, input.selectionStart), isAsked);
      chosen = 0;
      show();
    }

    function accept(name) {
      const rest = input.value.slice(input.selectionStart).match(/^\w*/)[0];
      input.setRangeText(name, offer.start, input.selectionStart + rest.length, "end");
      host.typed(cell, input.value);
      suggest(false);
    }

    function close(keeps, move) {
      if (!isOpen) return;
      isOpen = false;
      popup.remove();
      keeps ? success(input.value) : cancel();
      host.closed(move);
    }

    input.ariaLabel = cell.getColumn().getDefinition().label;
    input.setAttribute("aria-controls", LIST);
    input.addEventListener("input", () => {
      host.typed(cell, input.value);
      suggest(false);
    });
    input.addEventListener("blur", () => document.hasFocus() && close(true, null));
    input.addEventListener("keydown", (event) => {
      const { key } = event;
      const count = offer.items.length;
      if ((event.ctrlKey || event.metaKey) && ["Enter", "s"].includes(key)) return close(true, "stay");
      event.stopPropagation();
      if (count && ["ArrowDown", "ArrowUp"].includes(key)) {
        chosen = (chosen + (key === "ArrowDown" ? 1 : count - 1)) % count;
        show();
      } else if (count && (key === "Tab" || (key === "Enter" && (chosen || !offer.isKeyword)))) accept(offer.items[chosen]);
      else if (count && key === "Escape") {
        offer = { items: [] };
        show();
      } else if (key === " " && event.ctrlKey) suggest(true);
      else if (key === "Escape") close(false, "stay");
      else if (key === "Tab") close(true, event.shiftKey ? "left" : "right");
      else if (key === "Enter" && !event.shiftKey) close(true, "stay");
      else return;
      event.preventDefault();
    });
    list.addEventListener("mousedown", (event) => {
      event.preventDefault();
      if (event.target.matches("li")) accept(event.target.textContent);
    });

    // Outside the grid, which would cut it off.
    onRendered(() => {
      const box = cell.getElement().getBoundingClientRect();
      const width = Math.max(box.width, 320);
      const left = Math.max(0, Math.min(box.left, innerWidth - width - 8));
      Object.assign(popup.style, { top: `${box.top}px`, left: `${left}px`, width: `${width}px` });
      document.body.append(popup);
      input.focus({ preventScroll: true });
      input.setSelectionRange(input.value.length, input.value.length);
      host.typed(cell, input.value);
      typed === undefined ? show() : suggest(false);
    });
    return element("span", {});
  };
}
