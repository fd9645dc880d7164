"""The roles in a payments file and in a contracts file."""

from loanwright.io.roles import RoleSpec
from loanwright.screening import loan_roles

_CONTRACT = RoleSpec(
    "contract id, contract number, contract no, contract ref, contract, loan id, loan number, "
    "loan no, loan, account id, account number, account no, account, agreement id, customer id, "
    "client id, customer, client, id",
    "text",
)
PAYMENT_ROLES = {
    "contract_id": _CONTRACT,
    "date": RoleSpec(
        "date, payment date, transaction date, paid at, paid on, date paid, payment time, "
        "transaction time, transaction dates, timestamp, datetime, txn date, received at, "
        "date received, value date, posting date, created at, time, month, week, period",
        "date",
    ),
    "amount": RoleSpec(
        "amount, payment amount, amount paid, transaction amount, txn amount, amount received, "
        "repayment amount, amt, payment, repayment, paid, value, cash",
        "number",
    ),
    "credit": RoleSpec(
        "credit, credits, credit amount, credit amt, cr, cr amount, paid in, money in, amount in, "
        "cash in, inflow",
        "number",
    ),
    "debit": RoleSpec(
        "debit, debits, debit amount, debit amt, dr, dr amount, paid out, money out, amount out, "
        "cash out, outflow, withdrawn, withdrawal, withdrawals, withdrawal amount",
        "number",
    ),
    "direction": RoleSpec(
        "direction, transaction direction, dr cr, cr dr, d c, c d, debit credit, debit or credit, "
        "dr cr flag, dr cr indicator, debit credit flag, credit debit indicator, cdt dbt ind, "
        "in out, side, sign",
        "text",
    ),
    "type": RoleSpec(
        "transaction type, txn type, trans type, entry type, type, payment type, kind, "
        "transaction kind, event type, tipo",
        "text",
    ),
    "status": RoleSpec("payment status, transaction status, txn status, status", "text"),
    "failed": RoleSpec("failed", "text"),
    "transaction_id": RoleSpec(
        "transaction id, txn id, trans id, trx id, tx id, transaction number, transaction no, "
        "payment id, receipt number, receipt no, receipt id, receipt, mpesa receipt, mpesa receipt "
        "number, uuid, transaction reference, transaction ref, txn ref, payment reference, "
        "payment ref, reference number, reference, ref, id",
        "text",
    ),
    "original_id": RoleSpec(
        "reversal of, reversal of id, reverses, reverses id, reverses transaction id, refund of, "
        "reversed transaction id, original transaction id, original txn id, original payment id, "
        "original id, original reference, related transaction id, parent transaction id, parent id",
        "text",
    ),
    "currency": RoleSpec("currency, currency code, ccy", "text"),
}
CONTRACT_ROLES = {
    "contract_id": _CONTRACT,
    "start_date": RoleSpec(
        "start date, contract start date, contract start, start, registration date, activation "
        "date, sale date, disbursement date, disbursed, origination date, issue date, date",
        "date",
    ),
    "total_due": RoleSpec(
        "total due, total amount due, total contract value, contract value, total price, unlock "
        "price, total repayable, total payable, total amount, total",
        "number",
    ),
    "due_per_period": RoleSpec(
        "due per period, period due, amount due, instalment, installment, instalment amount, "
        "installment amount, expected payment, scheduled payment, due",
        "number",
    ),
    "due_per_month": RoleSpec(
        "due per month, monthly due, monthly payment, monthly instalment, monthly installment",
        "number",
    ),
    "due_per_week": RoleSpec(
        "due per week, weekly due, weekly payment, weekly instalment, weekly installment", "number"
    ),
    "due_per_day": RoleSpec(
        "due per day, daily due, daily payment, daily instalment, daily installment, daily rate, "
        "daily price, daily tariff, daily fee",
        "number",
    ),
    "observed_until": RoleSpec("observed until, observed to, observation end, data until", "date"),
}
LOAN_ROLES = {
    "principal": RoleSpec(
        "principal, principal amount, original principal, loan amount, loan amnt, loan amt, amount "
        "financed, financed, funded amount, funded amnt, amount disbursed, principal disbursed, "
        "amount lent, amount borrowed, loan size",
        "number",
    ),
    "rate": loan_roles.RATE,
    "term": loan_roles.TERM,
    "closed_date": RoleSpec(
        "closed date, close date, closure date, closed on, closed at, closed, settlement date, "
        "settled date, settled on, settled at, payoff date, paid off date",
        "date",
    ),
    "paid_to_date": RoleSpec(
        "paid to date, amount paid to date, total paid to date, total paid, total repaid, repaid "
        "to date, total collected, collected to date, total received, cumulative paid",
        "number",
    ),
}
"""Roles in a contracts file that a column takes only if its values suit them."""
