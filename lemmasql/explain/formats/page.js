for (const button of document.querySelectorAll("button[data-open]")) {
  button.addEventListener("click", () => {
    for (const branch of document.querySelectorAll("details")) branch.open = button.dataset.open === "true";
  });
}
