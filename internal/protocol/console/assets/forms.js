// Small aids to forms: choosing all messages of a page, and hiding a preview once its inputs have changed.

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

const preview = document.getElementById("preview");
preview?.closest("form")?.addEventListener("input", (event) => {
  preview.hidden ||= event.target instanceof Node && !preview.contains(event.target);
});

// A preview that the browser has kept for its Back button may have been confirmed since.
addEventListener("pageshow", (event) => {
  if (preview && event.persisted) {
    location.reload();
  }
});
