// Fits a page into Airflow's: its theme, and links that lead out of the frame. Runs before the first paint.

function followTheme() {
  const chosen = localStorage.getItem("theme");
  const isDark = chosen === "dark" || (chosen !== "light" && matchMedia("(prefers-color-scheme: dark)").matches);
  document.documentElement.dataset.theme = isDark ? "dark" : "light";
}

followTheme();
addEventListener("storage", followTheme);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", followTheme);

if (parent !== window) {
  document.documentElement.classList.add("framed");
  // Airflow's router follows the history of its own page, and loads the frame from it. So all steps go there, for Back.
  const [framing] = parent.location.pathname.match(/^.*?\/plugin\/detl(?=\/|$)/) ?? [];
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]:not([download])");
    if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
    const { origin, pathname, search, hash } = new URL(link.getAttribute("href"), location);
    const leavesFrame = "airflow" in link.dataset;
    if (!leavesFrame && (!framing || origin !== location.origin || pathname + search === location.pathname + location.search)) return;
    event.preventDefault();
    parent.history.pushState(null, "", (leavesFrame ? "" : framing) + pathname + search + hash);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  });
}
