// A page of rows in AG Grid. The grid only shows them: its sorting and filters go into the address, and from there to
// DuckDB.

import { NO_PROOF, changed, go, here, hypothesis, proofLink, sliders, toggleStrike } from "./address.js";
import { button, counted, fill, html, number, refill } from "./dom.js";
import { AllCommunityModule, ModuleRegistry, createGrid, themeQuartz } from "./grid/index.js";
import { Region, failure, notice } from "./region.js";
import { call, send } from "./server.js";

ModuleRegistry.registerModules([AllCommunityModule]);

const PAGE = 100;
const FILTER = "where."; // starts the name of a filter's parameter
const FILTER_HELP = "Filter by a text, or as in = 5, != null or >= 2026-03-01.";
const [CHARACTER, NARROWEST, WIDEST] = [7.7, 116, 250]; // pixels
const THEME = themeQuartz.withParams({
  accentColor: "var(--accent)",
  backgroundColor: "var(--paper)",
  borderColor: "var(--line)",
  browserColorScheme: "inherit",
  cellFontFamily: "var(--mono)",
  dataFontSize: 12.5,
  fontFamily: "inherit",
  fontSize: 13,
  foregroundColor: "var(--ink)",
  headerBackgroundColor: "var(--paper)",
  headerFontWeight: 600,
  headerHeight: 36,
  rowBorder: { color: "var(--hairline)" },
  rowHeight: 30,
  rowHoverColor: "var(--hover)",
  selectedRowBackgroundColor: "var(--accent-wash)",
  spacing: 6,
  wrapperBorder: false,
  wrapperBorderRadius: 0,
});

function asked(source) {
  const { params } = here();
  const filters = [...params]
    .filter(([name]) => name.startsWith(FILTER))
    .map(([name, text]) => [name.slice(FILTER.length), text]);
  const page = Math.max(1, Number.parseInt(params.get("page")) || 1);
  return {
    source,
    ...sliders(),
    filters: Object.fromEntries(filters),
    order: params.getAll("sort"),
    offset: (page - 1) * PAGE,
    limit: PAGE,
  };
}

const withoutFilters = ({ filters }) => Object.fromEntries(Object.keys(filters).map((name) => [FILTER + name, null]));

/** At one instant rows have no interval, so no filter or sorting can speak of its ends. */
export function withoutInterval() {
  const order = here()
    .params.getAll("sort")
    .filter((key) => !/^-?valid_(from|to)$/.test(key));
  return { [`${FILTER}valid_from`]: null, [`${FILTER}valid_to`]: null, sort: order };
}

const isStruck = (row) => hypothesis().strike.some((fact) => fact === row.dated || fact === row.facts[0]);

export class Table {
  /** `onPage` is told of each page that arrives. Rows can be struck out if `isBase` gives true. */
  constructor(source, { isBase = async () => false, whenEmpty, onPage = () => {} }) {
    Object.assign(this, { source, isBase, whenEmpty, onPage });
    this.holder = html("div.grid.is-bare");
    this.message = html("div.grid-message");
    this.footer = new Region(html("div.pager"));
    this.element = html(
      "div.table",
      null,
      html("div.grid-frame", null, this.holder, this.message),
      this.footer.element,
    );
  }

  update() {
    const request = asked(this.source);
    this.markRows();
    return this.footer.show(request, async (signal) => {
      try {
        const answers = Promise.all([call("rows", request, signal), this.isBase()]);
        this.grid ??= createGrid(this.holder, this.options()); // while the server works
        const [page, isBase] = await answers;
        signal.throwIfAborted();
        this.draw(page, request, isBase);
        this.holder.classList.toggle("is-bare", !page.total && !Object.keys(request.filters).length);
        fill(this.message, !page.rows.length && this.emptyNotice(page, request));
        this.onPage(page, request);
        return this.pager(page, request);
      } catch (error) {
        signal.throwIfAborted();
        this.grid.setGridOption("rowData", []);
        const isNarrowed = Object.keys(request.filters).length + request.order.length > 0;
        const reset = html(
          "a",
          { href: changed({ ...withoutFilters(request), sort: null, page: null }) },
          "Clear the filters and sorting",
        );
        fill(
          this.message,
          failure(error, () => this.retry()),
          isNarrowed && reset,
        );
        return null;
      }
    });
  }

  retry() {
    this.footer.cancel();
    this.update();
  }

  emptyNotice(page, request) {
    if (page.total)
      return notice("This page is past the end", html("a", { href: changed({ page: null }) }, "Go to the first"));
    if (!Object.keys(request.filters).length) return this.whenEmpty(request);
    return notice("No row passes the filters", html("a", { href: changed(withoutFilters(request)) }, "Clear them"));
  }

  draw(page, request, isBase) {
    const shape = JSON.stringify([page.columns, isBase]);
    if (shape !== this.shape) {
      Object.assign(this, { shape, columns: page.columns, canStrike: isBase });
      const own = page.columns.map((column, position) => columnDefinition(column, position, page.rows));
      const shown = own.length ? own : [TRUTH_COLUMN];
      const isFull = shown.some((column) => column.initialFlex);
      this.grid.setGridOption("columnDefs", [
        ...shown,
        ...(isFull ? [] : [SPARE_COLUMN]),
        ...(isBase ? [STRIKE_COLUMN] : []),
      ]);
    }
    const idOf = (name) => `c${page.columns.findIndex((column) => column.name === name)}`;
    const state = request.order.map((key, sortIndex) => ({
      colId: idOf(key.replace(/^-/, "")),
      sort: key.startsWith("-") ? "desc" : "asc",
      sortIndex,
    }));
    this.grid.applyColumnState({ state, defaultState: { sort: null } });
    if (JSON.stringify(this.typedFilters()) !== JSON.stringify(request.filters)) {
      const model = Object.entries(request.filters).map(([name, filter]) => [
        idOf(name),
        { filterType: "text", type: "contains", filter },
      ]);
      this.grid.setFilterModel(Object.fromEntries(model));
    }
    this.grid.setGridOption("rowData", page.rows);
    const place = JSON.stringify([request.offset, request.order, request.filters]);
    if (page.rows.length && place !== this.place) this.grid.ensureIndexVisible(0);
    this.place = place;
    this.markRows();
  }

  options() {
    const isByReader = ({ source }) =>
      source !== "api" && source !== "gridOptionsChanged" && source !== "gridInitializing";
    return {
      theme: THEME,
      columnDefs: [],
      animateRows: false,
      tooltipShowDelay: 600,
      enableCellTextSelection: true,
      ensureDomOrder: true,
      floatingFiltersHeight: 38,
      suppressMovableColumns: true,
      suppressOverlays: ["loading", "noRows", "noMatchingRows"],
      rowSelection: { mode: "singleRow", checkboxes: false },
      // Tab leaves the table, and the arrow keys move within it.
      tabToNextCell: () => false,
      onSortChanged: (event) => isByReader(event) && go(changed({ sort: this.chosenOrder(), page: null })),
      onFilterChanged: (event) => isByReader(event) && this.filter(),
      onCellClicked: ({ data, colDef }) => {
        if (colDef.colId === STRIKE_COLUMN.colId) toggleStrike(data.dated);
        else if (getSelection().isCollapsed) this.prove(data);
      },
      onCellKeyDown: ({ data, event }) => {
        if (event.key === "Enter") this.prove(data);
        else if (this.canStrike && !event.ctrlKey && !event.metaKey && ["x", "Delete"].includes(event.key))
          toggleStrike(data.dated);
      },
    };
  }

  prove(row) {
    go(row.facts.length ? proofLink(row.facts, { when: row.when }) : changed(NO_PROOF));
  }

  nameOf(id) {
    return this.columns[Number(id.slice(1))].name;
  }

  chosenOrder() {
    const sorted = this.grid.getColumnState().filter((column) => column.sort);
    return sorted
      .sort((a, b) => a.sortIndex - b.sortIndex)
      .map(({ colId, sort }) => (sort === "desc" ? "-" : "") + this.nameOf(colId));
  }

  typedFilters() {
    return Object.fromEntries(
      Object.entries(this.grid.getFilterModel() ?? {}).map(([id, { filter }]) => [this.nameOf(id), filter]),
    );
  }

  filter() {
    const typed = Object.entries(this.typedFilters()).map(([name, text]) => [FILTER + name, text]);
    go(changed({ ...withoutFilters(asked()), ...Object.fromEntries(typed), page: null }), "filter");
  }

  /** Shows which row is being proved, and which are struck out. */
  markRows() {
    const { params } = here();
    const proved = JSON.stringify([params.getAll("why"), params.get("when")]);
    let isFound = false;
    this.grid?.forEachNode((node) => {
      const isProved = !isFound && JSON.stringify([node.data.facts, node.data.when]) === proved && params.has("why");
      node.setSelected(isProved);
      isFound ||= isProved;
    });
    if (this.canStrike) this.grid.refreshCells({ force: true });
  }

  pager({ total, rows }, request) {
    const [page, last] = [request.offset / PAGE + 1, Math.max(1, Math.ceil(total / PAGE))];
    const turn = (wanted) => go(changed({ page: wanted > 1 ? Math.min(wanted, last) : null }));
    const step = (sign, label, wanted) => {
      const disabled = wanted < 1 || wanted > last || wanted === page;
      return button(sign, () => turn(wanted), { class: "quiet icon", "aria-label": label, title: label, disabled });
    };
    const typed = html("input", {
      type: "number",
      min: 1,
      max: last,
      value: page,
      "aria-label": "Page",
      onchange: () => turn(Number(typed.value)),
    });
    typed.style.width = `${String(last).length + 3}ch`;
    const range =
      total > PAGE && rows.length ? `${number(request.offset + 1)}–${number(request.offset + rows.length)} of ` : "";
    const filtered = Object.keys(request.filters);
    const clear = button("Clear", () => go(changed({ ...withoutFilters(request), page: null })), { class: "quiet" });
    const turns = [
      step("«", "First page", 1),
      step("‹", "Previous page", page - 1),
      typed,
      `of ${number(last)}`,
      step("›", "Next page", page + 1),
      step("»", "Last page", last),
    ];
    return [
      html("span.total", { role: "status" }, html("span.range", null, range), counted(total, "row")),
      // A filter's own box may be scrolled out of sight.
      filtered.length > 0 && html("span.filtered", null, `filtered by ${filtered.join(", ")} `, clear),
      last > 1 && html("span.turns", null, turns),
      total > 0 && button("Download CSV", ({ target }) => this.download(request, target), { class: "download" }),
    ];
  }

  async download(request, control) {
    const label = control.textContent;
    Object.assign(control, { disabled: true, textContent: "Preparing…" });
    try {
      const href = URL.createObjectURL(await (await send("download", request)).blob());
      html("a", { href, download: `${/^[\w.]+$/.test(this.source) ? this.source : "answers"}.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      refill(
        this.message,
        failure(error),
        button("Close", () => fill(this.message)),
      );
    }
    Object.assign(control, { disabled: false, textContent: label });
  }

  destroy() {
    this.footer.cancel();
    this.grid?.destroy();
  }
}

function columnDefinition(column, position, rows) {
  const longest = Math.max(column.name.length + 4, ...rows.map((row) => row.cells[position]?.length ?? 0));
  const wanted = Math.max(NARROWEST, 30 + longest * CHARACTER);
  return {
    colId: `c${position}`,
    headerName: column.name,
    headerTooltip: `${column.type}. ${FILTER_HELP}`,
    type: column.number ? "rightAligned" : undefined,
    cellDataType: false,
    // Long texts share the room that the other columns leave.
    ...(wanted > WIDEST ? { initialFlex: Math.min(wanted, 3 * WIDEST), minWidth: WIDEST } : { initialWidth: wanted }),
    valueGetter: ({ data }) => data.cells[position],
    valueFormatter: ({ value }) => value ?? (column.valid ? "…" : "null"),
    tooltipValueGetter: ({ value }) => (value?.length > 24 ? value : null),
    cellClassRules: {
      absent: ({ value }) => value === null,
      time: () => column.valid,
      struck: ({ data }) => isStruck(data),
    },
    // The server has sorted and filtered the rows already, so the grid must leave them as they are.
    comparator: () => 0,
    filter: "agTextColumnFilter",
    filterParams: { textMatcher: () => true, filterOptions: ["contains"], maxNumConditions: 1, debounceMs: 300 },
    filterValueGetter: () => "any",
    floatingFilter: true,
    floatingFilterComponentParams: { filterPlaceholder: column.number ? "=  <  >" : "Filter" },
    suppressFloatingFilterButton: true,
    suppressHeaderFilterButton: true,
  };
}

const TRUTH_COLUMN = {
  colId: "holds",
  headerName: "Holds",
  valueGetter: () => "true",
  sortable: false,
  initialFlex: 1,
};
// This carries each row on to the right edge, so that short values need not be spread far apart.
const SPARE_COLUMN = {
  colId: "spare",
  flex: 1,
  minWidth: 1,
  resizable: false,
  sortable: false,
  suppressNavigable: true,
  cellClass: "spare",
  headerClass: "spare",
};
const STRIKE_COLUMN = {
  colId: "strike",
  headerName: "What if",
  pinned: "right",
  headerClass: "strike-heading",
  width: 92,
  resizable: false,
  sortable: false,
  cellClass: "strike-cell",
  valueGetter: ({ data }) => (isStruck(data) ? "Restore" : "Strike out"),
  cellClassRules: { "is-on": ({ data }) => isStruck(data) },
};
