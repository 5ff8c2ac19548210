// The switch between light and dark. This is no module, so that it runs before the first paint.
{
  const root = document.documentElement;
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  root.classList.add("has-scripts");
  root.dataset.theme = localStorage.getItem("usagi-theme") ?? "";

  document.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.closest("#theme")) {
      const usual = prefersDark.matches ? "dark" : "light";
      const other = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
      // Switching back to the system's theme follows the system again.
      root.dataset.theme = other === usual ? "" : other;
      localStorage.setItem("usagi-theme", root.dataset.theme);
    }
  });
}
