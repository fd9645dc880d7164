"""IFRS 9 provisions from hazard tables: in NumPy, creditriskengine and eqlx-ifrs9.

`loans` has arrays by loan. `tables` has each hazard's intercept by scenario, bucket and month, its
two slopes by bucket and month, and its effect by age.
"""

import numpy as np
from timing import measure_call

CHUNK_CELLS = 50_000
"""Fits the processor's cache, which is about twice as fast as one table of every loan."""


def iterate_curves(loans, tables):
    """Yield each chunk's loans, its marginal PDs by scenario, those at origination, and its EAD."""
    factors = {name: np.exp(intercept) for name, (intercept, _, _) in tables.items()}
    size = CHUNK_CELLS // int(loans["month_count"].max())
    for start in range(0, len(loans["age"]), size):
        chunk = {name: values[start : start + size] for name, values in loans.items()}
        yield chunk, *compute_curves(chunk, tables, factors)


def compute_curves(loans, tables, factors):
    bucket, months = loans["bucket"], np.arange(1, loans["month_count"].max() + 1)
    ages, is_open = loans["age"][:, None] + months, months <= loans["month_count"][:, None]

    def compute_odds(name, rows):
        _, slopes, age_effect = tables[name]
        slope, long_slope = slopes.take(months - 1, axis=2, mode="clip")
        log_odds = slope[rows] * loans[f"{name}_score"][:, None] + age_effect.take(
            ages, mode="clip"
        )
        if long_slope.any():
            log_odds += long_slope[rows] * loans["long_score"][:, None]
        return np.exp(log_odds) * is_open

    def compute_marginal_pds(default_odds, prepayment_odds):
        growth = 1 + prepayment_odds
        survival = np.cumprod(1 / ((1 + default_odds) * growth), axis=1)
        return survival * default_odds * growth

    default, prepayment = compute_odds("default", bucket), compute_odds("prepayment", bucket)
    *shifted, unshifted = (prepayment * x[bucket, : len(months)] for x in factors["prepayment"])
    pds = [
        compute_marginal_pds(default * factor[bucket, : len(months)], odds)
        for factor, odds in zip(factors["default"], shifted, strict=True)
    ]
    origination = compute_odds("origination", 0) * factors["origination"][0, 0, : len(months)]
    log_growth = np.log1p(loans["monthly_rate"])[:, None]
    paid = np.maximum(months + bucket[:, None] - 4, 0)
    repaid = np.expm1(paid * log_growth) / np.expm1(loans["payment_count"][:, None] * log_growth)
    balance = loans["balance"][:, None]
    ead = balance - balance * (1 - loans["balloon"][:, None]) * repaid
    return pds, compute_marginal_pds(origination, unshifted), ead


def is_stage_2(loans, pd, origination_pd):
    increase = pd - origination_pd
    is_riskier = (pd >= 2 * origination_pd) & (increase >= 0.01) | (increase >= 0.25)
    return is_riskier | loans["has_backstop"]


def compute_with_numpy(loans, tables, weights):
    ecls = []
    for chunk, pds, origination, ead in iterate_curves(loans, tables):
        months = np.arange(1, ead.shape[1] + 1)
        loss = ead * np.exp(-months * np.log1p(chunk["monthly_rate"])[:, None])
        year = weights @ [np.einsum("ij,ij->i", pd[:, :12], loss[:, :12]) for pd in pds]
        life = weights @ [np.einsum("ij,ij->i", pd, loss) for pd in pds]
        pd = weights @ [pd.sum(axis=1) for pd in pds]
        is_lifetime = is_stage_2(chunk, pd, origination.sum(axis=1))
        ecls.append(chunk["lgd"] * np.where(is_lifetime, life, year))
    return np.concatenate(ecls)


def time_creditriskengine(loans, tables, weights):
    """The package takes curves as inputs, so those of the NumPy script are made for it untimed."""
    from creditriskengine.ecl.ifrs9.ecl_calc import ecl_lifetime

    inputs = []
    for chunk, pds, origination, ead in iterate_curves(loans, tables):
        pd = weights @ [pd.sum(axis=1) for pd in pds]
        is_lifetime = is_stage_2(chunk, pd, origination.sum(axis=1))
        rows = np.stack(pds, axis=1), ead, chunk["lgd"].tolist(), chunk["monthly_rate"].tolist()
        inputs += zip(*rows, is_lifetime, strict=True)

    def compute_ecls():
        ecls = []
        for pds, ead, lgd, rate, is_lifetime in inputs:
            year = sum(
                w * ecl_lifetime(x[:12], lgd, ead[:12], rate)
                for w, x in zip(shares, pds, strict=True)
            )
            life = sum(
                w * ecl_lifetime(x, lgd, ead, rate) for w, x in zip(shares, pds, strict=True)
            )
            ecls.append(life if is_lifetime else year)
        return np.array(ecls)

    shares = weights.tolist()
    return measure_call(compute_ecls, 2)


def iterate_eqlx_inputs(loans, tables, weights):
    """Yield each loan's marginal PDs by scenario, EAD, LGD, annual effective rate and stage."""
    for chunk, pds, origination, ead in iterate_curves(loans, tables):
        pd = weights @ [pd.sum(axis=1) for pd in pds]
        stages = 1 + is_stage_2(chunk, pd, origination.sum(axis=1))
        rates = np.expm1(12 * np.log1p(chunk["monthly_rate"]))
        for index, month_count in enumerate(chunk["month_count"]):
            curves = np.array([x[index, :month_count] for x in pds])
            scalars = (x[index].item() for x in (chunk["lgd"], rates, stages))
            yield curves, ead[index, :month_count], *scalars


def compute_with_eqlx(loans, tables, weights):
    """Return the ECL of each performing loan in each scenario."""
    from eqlx_ifrs9.curves import PDCurve
    from eqlx_ifrs9.ecl import expected_credit_loss

    return np.array([
        [expected_credit_loss(PDCurve.from_marginal(x), *terms).for_stage(stage) for x in pds]
        for pds, *terms, stage in iterate_eqlx_inputs(loans, tables, weights)
    ])  # fmt: skip


def time_eqlx(loans, tables, weights):
    """Time one call for each loan, on a `PDCurve` that is weighted over the scenarios untimed.

    ECL is linear in the marginal PDs, so this is the fastest path from curves to the same result.
    """
    from eqlx_ifrs9.curves import PDCurve
    from eqlx_ifrs9.ecl import expected_credit_loss

    inputs = [
        (PDCurve.from_marginal(weights @ pds), *terms)
        for pds, *terms in iterate_eqlx_inputs(loans, tables, weights)
    ]

    def compute_ecls():
        return [
            expected_credit_loss(curve, ead, lgd, rate).for_stage(stage)
            for curve, ead, lgd, rate, stage in inputs
        ]

    return measure_call(compute_ecls, 2 if len(inputs) <= 10_000 else 1)
