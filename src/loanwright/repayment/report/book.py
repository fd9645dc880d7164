"""Report sections on historical performance and on data preparation."""

from loanwright._runtime.exceptions import format_count
from loanwright.repayment.report.labels import format_optional, has_terms
from loanwright.repayment.results import ForecastData
from loanwright.reporting.blocks import Axis, Block, Bullets, Line, LineChart, Section, Table, Text
from loanwright.reporting.formatting import format_amount, format_list, format_percent
from loanwright.reporting.sections import build_table_notes


def build_performance_section(result: ForecastData) -> Section:
    book, period = result.book, result.period
    unpaid = "Balance of contracts {} days or more without a payment"
    at_risk = unpaid + ", over all balances; both exclude write-offs"
    collected = (
        f"Cash over the amounts due in the last year, excluding opening {period}s. Amounts fall "
        "due until payoff"
    )
    write_offs = unpaid.format(result.assumptions.default_days)
    write_off_rate = "Write-offs over the total due on all contracts sold"
    if book.principal is not None or book.settled:
        collected += ", and a prepayment is not counted before it is due"
    loan_rows = [("Early settlements", "Contracts repaid by a lump sum", f"{book.settled:,}")] * (
        book.settled > 0
    )
    if book.principal is not None:
        loan_rows.insert(
            0, ("Principal", "The balance without unearned interest", format_amount(book.principal))
        )
        write_offs = write_offs.replace("Balance", "Principal")
        write_off_rate = "Write-offs over the principal lent"
    rows = [
        ("Balance", "Outstanding on open contracts", format_optional(book.balance, format_amount)),
        *loan_rows,
        ("Collection rate", collected, format_optional(book.collection_rate)),
        ("At risk, 30 days", at_risk.format(30), format_optional(book.at_risk_30)),
        ("At risk, 90 days", at_risk.format(90), format_optional(book.at_risk_90)),
        ("Write-offs", write_offs, format_optional(book.written_off, format_amount)),
        ("Write-off rate", write_off_rate, format_optional(book.write_off_rate)),
    ]
    caption = f"At {result.as_of}. Days unpaid are counted in whole {period}s"
    table = Table(caption, ["Measure", "Definition", "Value"], rows, text_columns=2)
    blocks = [table, _build_vintage_chart(result), _build_roll_rate_table(result)]
    return Section("Historical performance", blocks)


def _build_vintage_chart(result: ForecastData) -> Block:
    by_share = result.fit.model.by_share
    x = Axis(f"{result.period.capitalize()}s since opening", integer=True)
    y = Axis(
        "Share of the total due" if by_share else "Mean per contract", by_share, from_zero=True
    )
    lines = [Line(name, range(len(curve)), curve) for name, curve in result.book.vintages.items()]
    return LineChart("Vintage curves: cumulative collections by age and opening date", x, y, lines)


def _build_roll_rate_table(result: ForecastData) -> Block:
    rolls, default = result.book.roll_rates, "Default" if has_terms(result) else "Non-paying"
    states, rows = [default if state == "Default" else state for state in rolls.states], []
    for state, counts in zip(states, rolls.counts, strict=False):
        if total := sum(counts):
            shares = [format_percent(count / total) if count else "" for count in counts]
            rows.append([state, *shares, f"{total:,}"])
    caption = "Roll rates: one-month transitions by days unpaid, over the last year"
    return Table(caption, ["From", *states, "Cases"], rows)


def build_ledger_notes(result: ForecastData) -> list[Block]:
    ledger = result.ledger
    notes = [finding.note for finding in ledger.findings.values()]
    return [*([Bullets(notes)] if notes else []), *build_table_notes(ledger.excluded, ledger.notes)]


def build_ledger_section(result: ForecastData) -> Section:
    ledger = result.ledger
    cash, deposits, refunds = map(format_amount, (ledger.cash, ledger.deposits, ledger.refunds))
    text = (
        f"{format_count(ledger.transactions, 'transaction')} total {cash}, including {deposits} "
        f"marked as deposits and net of {refunds} of refunds. Each contract's opening "
        f"{result.period} counts towards its balance but is not modelled, because it holds the "
        "deposit and is seldom complete."
    )
    renamed = [f"{column} as {role}" for role, column in ledger.columns.items() if role != column]
    mappings = [Text(f"Read {format_list(renamed)}.")] if renamed else []
    return Section("Data preparation", [Text(text), *mappings, *build_ledger_notes(result)])
