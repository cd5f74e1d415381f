"""Results as Markdown tables, printed a row at a time and ready to paste into docs/results."""


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names):
    print()
    row(*names)
    print("|" + "---|" * len(names))


def table(names, rows, title):
    print(f"\n{title}")
    heading(*names)
    for cells in rows:
        row(*cells)
