// Small aids to forms: choosing all messages of a page, and not sending a form twice.

const chooseAll = document.getElementById("choose-all");
if (chooseAll instanceof HTMLInputElement) {
  const boxes = [...document.querySelectorAll("input")].filter((box) => box.name === "id");
  const buttons = document.querySelectorAll("[data-needs-choice]");
  const reflect = () => {
    const chosen = boxes.filter((box) => box.checked).length;
    chooseAll.checked = chosen === boxes.length;
    chooseAll.indeterminate = chosen > 0 && chosen < boxes.length;
    buttons.forEach((button) => button.toggleAttribute("disabled", chosen === 0));
  };
  chooseAll.addEventListener("change", () => boxes.forEach((box) => (box.checked = chooseAll.checked)));
  chooseAll.form?.addEventListener("change", reflect);
  addEventListener("pageshow", reflect);
}

/** Milliseconds within which a second click is taken for part of a double one. */
const doubleClick = 1500;
let lastSent = -Infinity;

document.addEventListener("submit", (event) => {
  if (event.target instanceof HTMLFormElement && event.target.method === "post") {
    if (event.timeStamp - lastSent < doubleClick) {
      event.preventDefault();
    }
    lastSent = event.timeStamp;
  }
});
