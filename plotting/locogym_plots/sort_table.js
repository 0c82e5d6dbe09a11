// Sorts a table by the column whose heading was pressed. Cells with nothing to sort by stay last.
for (const button of document.querySelectorAll("th button")) {
  button.addEventListener("click", () => {
    const heading = button.parentElement;
    const body = heading.closest("table").tBodies[0];
    const direction = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.cells) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";

    const compare = (a, b) => {
      if (!heading.classList.contains("number")) return direction * a.textContent.localeCompare(b.textContent);
      const [x, y] = [a.dataset.value, b.dataset.value];
      return x === undefined || y === undefined ? (x === undefined) - (y === undefined) : direction * (x - y);
    };
    const column = heading.cellIndex;
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[column], b.cells[column])));
  });
}
