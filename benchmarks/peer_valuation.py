"""A loan-level simulation and a waterfall in vectorised NumPy, which share no code with ours.

It follows docs/valuation.md and docs/facilities.md, for current loans that pay monthly.
"""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from scipy.special import ndtri

CHUNK_LOANS = 256
"""Keeps a chunk's draws in the processor's cache."""
SERIES = ("cash", "balance", "arrears", "collected", "due")


def assign_groups(tape: dict, terms: dict) -> tuple[np.ndarray, list]:
    """Return each loan's group, 0 if ineligible, and each concentration's share and groups."""

    def match_rule(rule):
        values = tape[rule["column"]]
        matches = np.ones(len(values), bool)
        matches &= values <= rule["max"] if "max" in rule else True
        matches &= np.isin(values, rule["include"]) if "include" in rule else True
        return matches & (~np.isin(values, rule["exclude"]) if "exclude" in rule else True)

    is_eligible = np.all([match_rule(rule) for rule in terms["eligibility"]], axis=0)
    buckets = []
    for limit in terms["concentration"]:
        values = tape[limit["column"]]
        masks = [match_rule(limit)] if len(limit) > 2 else [values == x for x in np.unique(values)]
        buckets += [(limit["max_share"], mask & is_eligible) for mask in masks]
    keys = is_eligible + sum(mask << (bit + 1) for bit, (_, mask) in enumerate(buckets))
    groups = np.unique(np.append(keys, 0), return_inverse=True)[1][:-1]
    return groups, [(share, np.unique(groups[mask])) for share, mask in buckets]


def simulate_pool(loans: dict, model: dict, groups, path_count: int, threads: int) -> dict:
    """Return each of `SERIES` by group, month (from 0, the closing) and path."""
    factors = np.random.default_rng(1).standard_normal((3, path_count), np.float32)
    order = np.lexsort((loans["count"], groups))
    edges = np.searchsorted(groups[order], np.arange(groups.max() + 2))
    chunks = [
        order[start : min(start + CHUNK_LOANS, end)]
        for first, end in pairwise(edges)
        for start in range(first, end, CHUNK_LOANS)
    ]
    month_count = loans["count"].max() + loans["delay"].max() + len(model["recovery_curve"]) + 1
    totals = np.zeros((6, len(edges) - 1, month_count, path_count))

    def simulate(rows):
        count = loans["count"][rows].max()
        chunk = {
            k: x[rows, : count + (k == "balance")] if x.ndim > 1 else x[rows]
            for k, x in loans.items()
        }
        return simulate_chunk(chunk, model, factors, month_count, rows[0])

    with ThreadPoolExecutor(threads) as executor:
        for rows, sums in zip(chunks, executor.map(simulate, chunks), strict=True):
            totals[:, groups[rows[0]]] += sums
    paying, interest, due, missed, arrears, recoverable = totals
    lag = np.arange(month_count)[:, None] - np.arange(month_count)
    spread = np.where(lag >= 0, np.append(model["recovery_curve"], 0).take(lag, mode="clip"), 0)
    cash = (interest + spread @ recoverable) * (1 - model["servicing"])
    series = cash, paying + arrears, arrears, due, due + missed
    return dict(zip(SERIES, series, strict=True))


def simulate_chunk(loans: dict, model: dict, factors, month_count: int, seed: int) -> np.ndarray:
    """Return the paying balance, payments, instalments paid and missed, arrears and recoveries."""
    rng, path_count = np.random.Generator(np.random.SFC64(seed)), factors.shape[1]
    hazard, prepayment, balance = loans["default"], loans["prepayment"], loans["balance"]
    loan_count, period_count = hazard.shape
    alive = np.cumprod((1 - hazard) * (1 - prepayment), axis=1)
    opening = np.c_[np.ones(loan_count), alive[:, :-1]]
    defaulted = np.cumsum(opening * hazard, axis=1)
    repaid = np.cumsum(opening * (1 - hazard) * prepayment, axis=1)
    thresholds = ndtri(np.clip([defaulted, repaid / repaid[:, -1:]], 0, 1)).astype(np.float32)
    latent = rng.standard_normal((2, loan_count, path_count), np.float32)
    for draws, factor, loading in zip(latent, factors, model["loadings"], strict=False):
        draws *= (1 - loading**2) ** 0.5
        draws += loading * factor

    exits = np.zeros((loan_count, path_count), np.uint8)
    for period in range(period_count - 1):
        exits += (latent[1] >= thresholds[1, :, period, None]).view(np.uint8)
    loan, path = np.nonzero(latent[0] < thresholds[0, :, -1:])
    stop = (latent[0, loan, path, None] >= thresholds[0, loan]).sum(axis=1)
    exits[loan, path] = stop

    sums = np.zeros((6, month_count, path_count))
    sums[0, 0] = balance[:, 0].sum()
    # Count each loan as paying in the period of its exit, and then take the defaults out.
    instalment = loans["interest"] - np.diff(balance)
    weights = np.stack([balance[:, :-1].T, loans["interest"].T, instalment.T], 1).astype(np.float32)
    for period in range(period_count):
        opening, interest, due = weights[period] @ (exits >= period).astype(np.float32)
        sums[0, period], sums[1, period + 1], sums[2, period + 1] = opening, interest, due
    sums[1, 1:] -= np.diff(sums[0], axis=0)

    def add_events(series, months, amounts):
        cells = np.bincount(months * path_count + path, amounts, sums[series].size)
        sums[series] += cells.reshape(month_count, path_count)

    exposure, delay = loans["exposure"][loan, stop], loans["delay"][loan]
    early = (balance[loan, stop] - exposure) * (stop > 0)
    add_events(0, stop, -early)
    add_events(1, stop, early)
    add_events(1, stop + 1, -loans["interest"][loan, stop] - exposure - early)
    add_events(2, stop, early)
    add_events(2, stop + 1, -instalment[loan, stop])
    padded = np.pad(instalment, ((0, 0), (0, delay.max(initial=0))))
    for step in range(delay.max(initial=0) + 1):
        add_events(3, stop + 1 + step, padded[loan, stop + step] * (step <= delay))
        add_events(4, stop + 1 + step, exposure * (step < delay))
    rate = loans["recovery"][loan, stop]
    rate += rate * (1 - rate) * (model["severity_sd"] * factors[2, path]).clip(-1, 1)
    rate += model["dispersion"] * ((rng.random(len(rate)) < rate) - rate)
    add_events(5, stop + 1 + delay, exposure * rate * loans["undiscounting"][loan])
    return sums


def run_waterfall(pool: dict, buckets: list, terms: dict) -> dict:
    """Return each path's tranche losses, lives in months and whether any trigger was breached."""
    revolving, price = terms["revolving_months"], terms["purchase_price"]
    template = {name: values[1:].sum(axis=0) for name, values in pool.items()}
    template["eligible"] = (pool["balance"] - pool["arrears"])[1:].transpose(1, 0, 2)
    book = {name: pool[name].sum(axis=0) for name in SERIES} | {"eligible": template["eligible"]}
    book = {k: np.concatenate([x, np.zeros((revolving, *x.shape[1:]))]) for k, x in book.items()}

    def compute_base(month):
        eligible = book["eligible"][month].copy()
        total = eligible.sum(axis=0)
        for share, groups in buckets:
            held = eligible[groups - 1].sum(axis=0)
            eligible[groups - 1] *= np.minimum(1, share * total / np.maximum(held, 1e-12))
        return eligible.sum(axis=0)

    def pay_in_order(due, funds):
        return np.clip(funds - (due.cumsum(axis=0) - due), 0, due)

    tranches, triggers = terms["tranches"], terms["triggers"]
    advance = np.array([[tranche["advance_rate"]] for tranche in tranches])
    is_deferrable = np.array([[tranche.get("deferrable", False)] for tranche in tranches])
    base, size = compute_base(0), book["balance"][0]
    notes = lent = np.diff(advance, axis=0, prepend=0) * base
    carried, lives, growth = np.zeros_like(notes), np.zeros_like(notes), 1
    floor = terms["reserve"]["floor"] * notes.sum(axis=0)
    reserve = np.maximum(terms["reserve"]["share"] * notes.sum(axis=0), floor)
    cushion, unpaid_fees = base - notes.sum(axis=0), 0
    template_cost = price * template["balance"][0]
    base_per_cost = base / template_cost
    failures = np.zeros((len(triggers), len(base)))
    breached, ever, ended = failures > 0, base < 0, base < 0
    history = [[] for _ in triggers]

    def test_triggers(metric, numerator, denominator):
        for index, trigger in enumerate(triggers):
            if trigger["metric"] == metric:
                history[index].append((numerator, denominator))
                top, bottom = np.sum(history[index][-trigger.get("average_months", 1) :], axis=0)
                fails = (
                    top > trigger["max"] * bottom
                    if "max" in trigger
                    else top < trigger["min"] * bottom
                )
                failures[index] = (failures[index] + 1) * (fails & (denominator > 0))
                breached[index] &= trigger["action"] == "early_amortisation"
                breached[index] |= failures[index] > trigger["cure_months"]

    curve = np.array([[point["month"], point["rate"]] for point in terms["index"]]).T
    for month in range(1, len(book["cash"])):
        is_live = (notes + carried).sum(axis=0) > 1e-6
        balance = book["balance"][month]
        test_triggers("collections", book["collected"][month], book["due"][month] * is_live)
        test_triggers("arrears", book["arrears"][month].copy(), balance * is_live)
        is_swept, is_open = breached.any(axis=0), is_live & ~ended & (month <= revolving)
        index = np.interp(month - 1, *curve)
        coupon = (
            np.array([[x.get("rate") or max(index, x["floor"]) + x["margin"]] for x in tranches])
            / 12
        )
        growth *= 1 + coupon
        fees = (
            terms["fees"]["annual_amount"] + terms["fees"]["pool_rate"] * book["balance"][month - 1]
        )
        fees = unpaid_fees + is_live * fees / 12
        funds = book["cash"][month] + reserve
        unpaid_fees, funds = np.maximum(fees - funds, 0), np.maximum(funds - fees, 0)
        carried = carried + (notes + carried) * coupon
        interest = pay_in_order(carried * ~(is_deferrable & is_swept), funds)
        carried, funds = carried - interest, funds - interest.sum(axis=0)
        claims = (notes + carried).sum(axis=0)
        is_repayable = (funds >= claims) & (is_swept | ~is_open)
        target = np.minimum(np.maximum(terms["reserve"]["share"] * claims, floor), claims)
        reserve = np.minimum(funds, target) * ~(is_repayable | (balance <= 1e-6))
        funds, base = funds - reserve, compute_base(month)
        if month <= revolving:
            headroom = (funds + advance * base - notes.cumsum(axis=0)) / (
                1 - advance * base_per_cost
            )
            spend = np.minimum(np.minimum(price * (size - balance), funds), headroom.min(axis=0))
            spend = spend.clip(0) * (is_open & ~is_swept)
            for name, values in template.items():
                book[name][month : month + len(values)] += values * (spend / template_cost)
            funds, base = funds - spend, compute_base(month)
        due = (notes.cumsum(axis=0) - advance * base).max(axis=0).clip(0)
        due = np.where(is_open, due, np.maximum(due, claims - base + cushion))
        due = np.where(is_swept | is_repayable | (month >= terms["maturity_months"]), claims, due)
        paid = pay_in_order(notes + carried, np.minimum(due, funds))
        principal = (paid - carried).clip(0)
        notes, carried = notes - principal, carried - (paid - principal)
        lives += month * principal
        claims = (notes + carried).sum(axis=0)
        cushion = np.where(is_open, np.maximum(cushion, base - claims), cushion)
        test_triggers("overcollateralisation", base, claims * (claims > 1e-6))
        ever |= breached.any(axis=0)
        ended |= breached[[x["action"] == "early_amortisation" for x in triggers]].any(axis=0)
    losses = (notes + carried) / (lent * growth)
    return {"losses": losses, "lives": lives / np.maximum(lent - notes, 1e-9), "breached": ever}


def value_facility(tape, loans, model, terms, path_count: int, threads: int) -> dict:
    groups, buckets = assign_groups(tape, terms)
    pool = simulate_pool(loans, model, groups, path_count, threads)
    return run_waterfall(pool, buckets, terms) | {"cash": pool["cash"].sum(axis=(0, 1))}
