// What every page does.

// Back can bring a page out of the browser's memory as it was left, with its old counts and choices.
addEventListener("pageshow", (event) => event.persisted && location.reload());

for (const list of document.querySelectorAll("select[data-submit]")) {
  list.addEventListener("change", () => list.form.requestSubmit());
}
