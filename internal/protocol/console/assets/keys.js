// Keyboard shortcuts: "/" to search, "?" for help, and "g" and a letter to go to a page of the menu.

const help = document.querySelector("dialog");
let going = false;

/**
 * @param {string} key the one that was pressed
 * @returns {boolean} whether it did anything
 */
function press(key) {
  const wasGoing = going;
  going = !wasGoing && key === "g";
  if (wasGoing) {
    const link = document.querySelector(`.sidebar [data-key="${CSS.escape(key)}"]`);
    if (link instanceof HTMLElement) {
      link.click();
      return true;
    }
  }
  const search = document.querySelector("[role=search] input:not([type=hidden])");
  if (key === "/" && search instanceof HTMLInputElement) {
    search.focus();
    search.select();
    return true;
  }
  if (key === "?") {
    help?.showModal();
  }
  return key === "?";
}

document.addEventListener("keydown", (event) => {
  const typing = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), textarea, select");
  if (event.key === "Escape") {
    document.querySelector(".scopes")?.removeAttribute("open");
  } else if (!typing && !event.ctrlKey && !event.metaKey && !event.altKey && press(event.key)) {
    event.preventDefault();
  }
});
document.getElementById("show-keys")?.addEventListener("click", () => help?.showModal());
