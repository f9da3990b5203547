// The explorer: filters, search, order and pages. Python has decided every score and outcome.

const PAGE = 20;  // rows
const CLOSED = {page: "", item: "", row: ""};

class Explorer {
  constructor(data) {
    Object.assign(this, {data}, unpackedRows(data));
    const distinct = values => [...new Set(values)];
    const statuses = new Set(this.rows.flatMap(row => row.cells.map(cell => cell.status)));
    const models = distinct(this.columns.map(column => column.model));
    const arms = this.columns.filter(own => !own.isBaseline && own.name !== own.model);
    this.choices = [
      ["model", "model", models],
      ["arm", "arm", distinct(arms.map(column => column.name))],
      ["status", "status", data.statuses.filter(status => statuses.has(status))],
      ...data.slices.map(([name, values]) => [`slice.${name}`, name, values]),
    ].filter(([, , values]) => values.length > 1);
    this.hasRepeats = this.rows.some(row => row.cells.some(cell => cell.repeat > 0));
    this.namesModels = models.length > 1 && !this.columns.some(own => own.name.includes(own.model));
    this.addControls();
    this.addKeys();
    watch(isFromAddress => this.show(isFromAddress));
  }

  // Filtering

  isChosen({column}) {
    return (!this.model || column.model === this.model) && (!this.arm || column.name === this.arm);
  }

  // The chosen trials, beside the baseline that they are compared with.
  cells(row) {
    return row.cells.filter(cell => cell.column.isBaseline || this.isChosen(cell));
  }

  // The rows that pass every filter but the outcome, which the buttons count among these.
  candidates() {
    const status = state.get("status");
    const slices = this.data.slices.flatMap(([name, values], at) => {
      const wanted = state.get(`slice.${name}`);
      return wanted ? [[at, values.indexOf(wanted)]] : [];
    });
    const holdsWords = this.searcher();
    return this.rows.filter(row =>
      slices.every(([at, value]) => row.item.slices[at] === value)
      && row.cells.some(cell => this.isChosen(cell))
      && (!status || this.cells(row).some(cell => cell.status === status))
      && holdsWords(row));
  }

  searcher() {
    if (!this.pattern) return () => true;
    const holds = text => text.search(this.pattern) >= 0;
    const found = this.data.texts.map(holds);
    const inAny = pairs => pairs.some(([, value]) => found[value]);
    const inItem = text => text && (found[text.input] || found[text.gold] || inAny(text.fields));
    const inTrial = ({text}) => text && (found[text.output] || inAny(text.facts) || inAny(text.turns));
    return row => holds(row.item.id) || inItem(row.item.text) || this.cells(row).some(inTrial);
  }

  having(outcome, rows) {
    if (!outcome) return rows;
    return rows.filter(row => row.cells.some(cell => cell.outcome === outcome && this.isChosen(cell)));
  }

  // Showing

  show(isFromAddress) {
    const filters = ["outcome", "search", "sort", ...this.choices.map(([key]) => key)];
    const filtering = JSON.stringify(filters.map(key => state.get(key)));
    if (filtering !== this.filtering) this.filter(filters);
    const wanted = row => row.item.id === state.get("item") && (state.get("row") ?? row.key) === row.key;
    const open = state.has("item") ? this.found.findIndex(wanted) : -1;
    if (open < 0 && this.rows.some(wanted)) {  // A link to an item outweighs a filter that hides it.
      this.filtering = null;
      for (const key of filters) state.delete(key);
      return this.show(isFromAddress);
    }
    const pages = Math.max(1, Math.ceil(this.found.length / PAGE));
    const asked = open < 0 ? parseInt(state.get("page")) || 1 : Math.floor(open / PAGE) + 1;
    const page = Math.min(Math.max(asked, 1), pages);
    if (filtering !== this.filtering || page !== this.page) this.showPage(page, pages);
    this.filtering = filtering;
    this.showOpen(this.found[open], isFromAddress);
  }

  filter(filters) {
    this.model = state.get("model");
    this.arm = state.get("arm");
    this.pattern = searchPattern(state.get("search")?.trim());
    const candidates = this.candidates(), outcome = state.get("outcome") ?? "";
    this.found = sorted(this.having(outcome, candidates), ORDERS.get(state.get("sort")), this);
    for (const button of byId("outcomes").children) {
      button.lastChild.textContent = this.having(button.value, candidates).length.toLocaleString("en");
      button.ariaPressed = button.value === outcome;
    }
    for (const control of byId("filters").querySelectorAll("select, input")) {
      const value = state.get(control.name) ?? "";
      if (control.value !== value) control.value = value;
    }
    const set = filters.filter(key => state.get(key)).map(key => `${key.replace(/^slice\./, "")}: ${state.get(key)}`);
    const count = `${this.found.length.toLocaleString("en")} of ${counted(this.rows.length, "row")}`;
    byId("found").textContent = set.length ? `${count} (${set.join(", ")})` : count;
    byId("clear").hidden = !set.length;
    byId("clear").onclick = () => change({...Object.fromEntries(filters.map(key => [key, ""])), ...CLOSED});
  }

  showPage(page, pages) {
    this.page = page;
    const rows = this.found.slice((page - 1) * PAGE, page * PAGE);
    this.elements = new Map(rows.map(row => [row, closedRow(row, this)]));
    for (const [row, element] of this.elements) {
      element.firstChild.addEventListener("click", event => this.toggle(row, element, event));
    }
    byId("rows").replaceChildren(...this.elements.values());
    byId("pages").hidden = pages === 1;
    byId("page").textContent = `page ${page} of ${pages}`;
    byId("previous").disabled = page === 1;
    byId("next").disabled = page === pages;
  }

  showOpen(open, isFromAddress) {
    for (const [row, element] of this.elements) {
      if (element.open === (row === open)) continue;
      element.open = row === open;
      if (!element.open) continue;
      if (element.children.length === 1) element.append(wholeRow(row, this));
      if (isFromAddress) this.reveal(element);
    }
  }

  // Controls

  toggle(row, element, event) {
    event.preventDefault();
    const isSelecting = event.detail > 0 && !getSelection().isCollapsed;
    if (isSelecting) return;
    const top = element.getBoundingClientRect().top;
    change(element.open ? {...CLOSED, page: this.page} : {page: "", item: row.item.id, row: row.key});
    scrollBy(0, element.getBoundingClientRect().top - top);  // a row above it may have closed
  }

  reveal(element) {
    element.firstChild.focus({preventScroll: true});
    element.scrollIntoView({block: element.open ? "start" : "nearest"});
  }

  addControls() {
    for (const [value, words] of [["", "all"], ...this.data.outcomes]) {
      const button = Object.assign(make("button", `${words} `, make("b")), {value});
      button.onclick = () => change({outcome: value, ...CLOSED});
      byId("outcomes").append(button);
    }
    for (const [name, label, values] of [...this.choices, ["sort", "sort", [...ORDERS.keys()]]]) {
      const first = new Option(name === "sort" ? "as run" : "any", "");
      const select = make("select", first, values.map(value => new Option(value, value)));
      select.name = name;
      select.onchange = () => change({[name]: select.value, ...CLOSED});
      byId("filters").append(make("label", label, select));
    }
    const search = Object.assign(byId("search"), {name: "search"});
    search.oninput = () => change({search: search.value, ...CLOSED}, !state.has("search"));
    for (const [id, step] of [["previous", -1], ["next", 1]]) {
      byId(id).onclick = () => {
        change({...CLOSED, page: this.page + step});
        this.reveal(byId("rows").firstChild);
      };
    }
  }

  addKeys() {
    const actions = new Map(Object.entries({
      j: () => this.move(1),
      k: () => this.move(-1),
      "/": () => byId("search").focus(),
      Escape: () => state.has("item") && change({...CLOSED, page: this.page}),
    }));
    addEventListener("keydown", event => {
      const isTyping = event.target.matches("input, select");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !actions.has(event.key)) return;
      event.preventDefault();
      actions.get(event.key)();
    });
  }

  // To the next or the previous row. If one is open, the reader goes on with open rows.
  move(step) {
    const shown = [...this.elements];
    const [current] = shown.find(([, own]) => own.contains(document.activeElement)) ?? [];
    const at = current ? this.found.indexOf(current) + step : (this.page - 1) * PAGE;
    const row = this.found[at], page = Math.floor(at / PAGE) + 1;
    if (!row) return;
    if (state.has("item")) change({item: row.item.id, row: row.key}, false);
    else if (page !== this.page) change({page}, false);
    this.reveal(this.elements.get(row));
  }
}

if (byId("explorer")) new Explorer(dataOf(byId("explorer")));
