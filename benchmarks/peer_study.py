"""A study as an analyst would script it with pandas, SciPy, statsmodels, optbinning, LightGBM and
NGBoost. It knows both files' layouts and their honest columns, and searches for no monotone model.
"""

import json
import sys
from functools import partial
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.metrics import log_loss, roc_auc_score, roc_curve
from sklearn.model_selection import KFold, StratifiedKFold

RATIOS = ["loan_amnt", "funded_amnt", "term", "int_rate", "installment", "emp_length", "annual_inc"]
BUREAU = ["dti", "delinq_2yrs", "fico_range_low", "inq_last_6mths", "mths_since_last_delinq"]
BUREAU += ["mths_since_last_record", "open_acc", "pub_rec", "revol_bal", "revol_util", "total_acc"]
BUREAU += ["pub_rec_bankruptcies", "credit_age", "burden"]
LEVELS = ["sub_grade", "home_ownership", "verification_status", "purpose", "addr_state"]
GENERATED = ["loan_amount", "term", "interest_rate", "instalment", "bureau_score", "income"]
GENERATED += ["debt_to_income", "utilisation", "months_since_arrears", "enquiries", "burden"]
GENERATED += ["grade", "purpose", "secured", "branch"]
PRICING = ["int_rate", "installment", "grade", "sub_grade", "interest_rate", "instalment", "burden"]
TREES = {"num_leaves": 8, "learning_rate": 0.06, "feature_fraction": 0.3, "verbose": -1}
TREES |= {"min_data_in_leaf": 50, "lambda_l2": 50, "bagging_fraction": 0.6, "bagging_freq": 1}
FOREST = {"boosting": "rf", "num_leaves": 48, "bagging_fraction": 0.632, "bagging_freq": 1}
FOREST |= {"feature_fraction_bynode": 0.5, "verbose": -1}


def build_features(loans):
    """The variables, from either kind of file."""
    if "loan_id" in loans:
        return loans.assign(
            burden=loans.instalment / loans.income, branch=loans.branch.astype(str)
        )[GENERATED]
    opened, issued = (
        pd.to_datetime(loans[name], format="%b-%Y") for name in ("earliest_cr_line", "issue_d")
    )
    digits = {
        name: loans[name].str.replace("< 1", "0").str.extract(r"([\d.]+)")[0].astype(float)
        for name in ("term", "int_rate", "emp_length", "revol_util")
    }
    burden = loans.installment / loans.annual_inc
    return loans.assign(**digits, credit_age=(issued - opened).dt.days, burden=burden)[
        RATIOS + BUREAU + LEVELS
    ]


def build_outcomes(loans, term):
    if "loan_id" in loans:
        names, style = ["status", "issue_date", "last_payment_date", "loan_amount"], "ISO8601"
        names += ["principal_repaid", "total_paid", "recoveries", "collection_fees"]
    else:
        names, style = ["loan_status", "issue_d", "last_pymnt_d", "funded_amnt"], "%b-%Y"
        names += ["total_rec_prncp", "total_pymnt", "recoveries", "collection_recovery_fee"]
    status, issued, last, amount, principal, paid, recovered, fees = (loans[name] for name in names)
    issued, last = (pd.to_datetime(dates, format=style) for dates in (issued, last))
    bad, owed = status.str.contains("Charged", case=False), amount - principal
    finished = bad | status.str.contains("Repaid|Fully Paid")
    return pd.DataFrame(
        {
            "issued": issued,
            "bad": bad,
            "whole": finished & ((last.max() - issued).dt.days / 30.4 >= term),
            "months": ((last - issued).dt.days / 30.4).fillna(0).round().clip(1, term),
            "amount": amount,
            "ead": (owed / amount).where(bad & (owed > 0)),
            "lgd": (1 - (recovered - fees) / owed).where(bad & (owed > 0)),
            "returned": paid / amount,
        }
    )


class Design:
    """Fills, caps, flags and dummies, learned on training rows."""

    def __init__(self, x):
        numbers = x.select_dtypes("number")
        self.low, self.fill, self.high = (numbers.quantile(level) for level in (0.005, 0.5, 0.995))
        self.scale = numbers.std()
        blanks = numbers.isna().mean().drop_duplicates()
        self.blank = blanks.index[blanks > 0.005]
        self.levels = {
            name: (shares := x[name].value_counts(normalize=True)).index[shares > 0.002][1:]
            for name in x.columns.difference(numbers.columns)
        }

    def __call__(self, x):
        numbers = x[self.fill.index].fillna(self.fill).clip(self.low, self.high, axis=1)
        blocks = [((numbers - self.fill) / self.scale).to_numpy(), x[self.blank].isna().to_numpy()]
        for name, levels in self.levels.items():
            blocks.append(levels.get_indexer(x[name])[:, None] == np.arange(len(levels)))
        return np.hstack(blocks)


def select_stable(x, y):
    """The variables that matter in every fold, less the weaker of each correlated pair."""
    worst, numbers = {}, x.select_dtypes("number")
    for rows, _ in KFold(4, shuffle=True, random_state=0).split(x):
        subset, bad = x.iloc[rows], y[rows]
        for name, values in subset.items():
            if name in numbers:
                p = stats.kruskal(values[bad].dropna(), values[~bad].dropna()).pvalue
            else:
                p = stats.chi2_contingency(
                    values.groupby(bad).value_counts().unstack(fill_value=0)
                ).pvalue
            worst[name] = max(worst.get(name, 0), p)
    selected = sorted((name for name in x if worst[name] < 0.05), key=worst.get)
    overlap = numbers.rank().corr().abs().reindex(index=selected, columns=selected).fillna(0)
    return [name for index, name in enumerate(selected) if not (overlap[name][:index] > 0.6).any()]


class Linear:
    def __init__(self, x, y):
        import statsmodels.api as sm

        self.columns = select_stable(x, y) if y.dtype == bool else list(x)
        self.design = Design(x[self.columns])
        z = sm.add_constant(self.design(x[self.columns]))
        self.binary = y.dtype == bool
        fit = sm.Logit(y, z).fit(disp=False, maxiter=10) if self.binary else sm.OLS(y, z).fit()
        self.beta, self.errors = fit.params, fit.bse

    def __call__(self, x):
        raw = self.beta[0] + self.design(x[self.columns]) @ self.beta[1:]
        return special.expit(raw) if self.binary else raw


class Card:
    def __init__(self, x, y):
        from optbinning import BinningProcess, Scorecard
        from sklearn.linear_model import LogisticRegression

        labels = list(x.columns.difference(x.select_dtypes("number").columns))
        bins = BinningProcess(list(x), categorical_variables=labels)
        scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
        self.card = Scorecard(bins, LogisticRegression(max_iter=1000), "pdo_odds", scale)
        self.card.fit(x, y, metric_missing="empirical")

    def __call__(self, x):
        return self.card.predict_proba(x)[:, 1]


class Trees:
    def __init__(self, x, y, settings, rounds):
        self.design, goal = Design(x), {"objective": "binary" if y.dtype == bool else "regression"}
        self.booster = lightgbm.train(settings | goal, lightgbm.Dataset(self.design(x), y), rounds)

    def __call__(self, x):
        return self.booster.predict(self.design(x))


def tune_boosting(x, y):
    """A learner with its number of trees chosen by early stopping."""
    z, stop = Design(x)(x), np.arange(len(y)) % 4 == 0
    train = lightgbm.Dataset(z[~stop], y[~stop])
    rounds = lightgbm.train(
        TREES | {"objective": "binary" if y.dtype == bool else "regression"},
        train,
        2000,
        [train.create_valid(z[stop], y[stop])],
        callbacks=[lightgbm.early_stopping(40, verbose=False)],
    ).best_iteration
    return lambda x, y: Trees(x, y, TREES, rounds)


def select_learner(learners, x, y):
    """The name of the best learner, by cross-validation."""
    binary, folds = y.dtype == bool, 5 if len(y) < 100_000 else 3
    losses = dict.fromkeys(learners, 0.0)
    splitter = (StratifiedKFold if binary else KFold)(folds, shuffle=True, random_state=0)
    for train, test in splitter.split(x, y):
        for name, learn in learners.items():
            predicted = learn(x.iloc[train], y[train])(x.iloc[test])
            losses[name] += (
                log_loss(y[test], predicted) if binary else np.mean((y[test] - predicted) ** 2)
            )
    return min(losses, key=losses.get)


def find_leaks(loans, bad):
    numbers = loans.select_dtypes("number").fillna(-1)
    return [
        name for name, values in numbers.items() if abs(roc_auc_score(bad, values) - 0.5) > 0.25
    ]


def fit_pd(x, bad, holdout_mask, results, axes):
    train, test = (x[~holdout_mask], bad[~holdout_mask]), x[holdout_mask]
    learners = {"logit": Linear, "scorecard": Card, "boosting": tune_boosting(*train)}
    chosen = select_learner(learners, *train)
    unpriced_x = x.drop(columns=PRICING, errors="ignore")
    for name, learn in learners.items():
        predicted = (model := learn(*train))(test)
        results[name] = roc_auc_score(bad[holdout_mask], predicted)
        unpriced = learn(unpriced_x[~holdout_mask], bad[~holdout_mask])(unpriced_x[holdout_mask])
        results[f"{name} without pricing"] = roc_auc_score(bad[holdout_mask], unpriced)
        axes[0, 0].plot(*roc_curve(bad[holdout_mask], predicted)[:2])
        bands = pd.DataFrame({"said": predicted, "was": bad[holdout_mask]})
        axes[0, 1].plot(*bands.groupby(pd.qcut(predicted, 10)).mean().to_numpy().T)
        if name == chosen:
            sample, outcome = test[:10_000], bad[holdout_mask][:10_000]
            shuffled = sample.sample(frac=1, random_state=0).set_axis(sample.index)
            aucs = [
                roc_auc_score(outcome, model(sample.assign(**{column: shuffled[column]})))
                for column in x
            ]
            axes[1, 0].barh(list(x), results[name] - np.array(aucs))
    results["auc"] = results[chosen]
    return {name: learn(x, bad) for name, learn in learners.items()}[chosen]


def fit_loss(x, share, holdout_mask):
    is_known = ~np.isnan(share)
    train = x[is_known & ~holdout_mask], share[is_known & ~holdout_mask]
    learners = {"linear": Linear, "boosting": tune_boosting(*train)}
    learners["forest"] = lambda x, y: Trees(x, y, FOREST, 100)
    chosen = select_learner(learners, *train)
    for learn in learners.values():
        learn(*train)(x[is_known & holdout_mask])
    return learners[chosen](x[is_known], share[is_known])


def fit_hazards(book, term, probability):
    """Monthly default and prepayment, by age and tenth of risk, on counts of loan-months."""
    import statsmodels.api as sm

    keys = {"term": term, "risk": pd.qcut(probability, 10, labels=False), "months": book.months}
    ended = book.assign(**keys, prepaid=~book.bad & (book.months < term), loans=1)
    cells = ended.groupby(list(keys))[["bad", "prepaid", "loans"]].sum()
    cells["open"] = cells.loans[::-1].groupby(level=[0, 1]).cumsum()
    age = (cells := cells.reset_index()).months / cells.term
    z = np.c_[np.vander(age, 4), cells.risk, cells.term]
    return [
        sm.GLM(np.c_[events, cells.open - events], z, sm.families.Binomial()).fit().params
        for events in (cells.bad, cells.prepaid)
    ]


def simulate_losses(probability, lost):
    """A one-factor model of 10,000 scenarios, on 200 pools of like risk."""
    rng, pools = np.random.default_rng(0), pd.DataFrame({"chance": probability, "lost": lost})
    pools = pools.groupby(pd.qcut(probability, 200, labels=False, duplicates="drop"))
    shifted = special.ndtri(pools.chance.mean().to_numpy()) + 0.02**0.5 * rng.normal(
        size=(10_000, 1)
    )
    return rng.binomial(pools.size(), special.ndtr(shifted / 0.98**0.5)) @ pools.lost.mean()


def fit_returns(x, returned, holdout_mask):
    from ngboost import NGBRegressor

    design = Design(x[~holdout_mask])
    fitted = NGBRegressor(verbose=False, random_state=0).fit(
        design(x[~holdout_mask]), returned[~holdout_mask]
    )
    return float(
        np.mean(fitted.pred_dist(design(x[holdout_mask])).dist.ppf(0.1) > returned[holdout_mask])
    )


def run_study(path, directory, has_returns=False):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(2, 2)
    loans = pd.read_csv(path)
    x = build_features(loans)
    book = build_outcomes(loans, x.term)
    loans, x, book = loans[book.whole], x[book.whole], book[book.whole]
    bad = book.bad.to_numpy()
    holdout_mask = (book.issued >= book.issued.quantile(0.75)).to_numpy()
    results = {"leaks": find_leaks(loans[~holdout_mask], bad[~holdout_mask])}
    models = [fit_pd(x, bad, holdout_mask, results, axes)]
    models += [fit_loss(x, book[name].to_numpy(), holdout_mask) for name in ("ead", "lgd")]
    probability, ead, lgd = (model(x) for model in models)
    fit_hazards(book, x.term, probability)
    losses = simulate_losses(probability, book.amount.to_numpy() * ead * lgd)
    axes[1, 1].hist(losses, 50)
    figure.savefig(Path(directory, "peer.svg"))
    joblib.dump(models, Path(directory, "peer.joblib"))
    if has_returns:
        results["below the 10% quantile"] = fit_returns(x, book.returned.to_numpy(), holdout_mask)
    print(json.dumps(results))


def score_file(path, directory, out):
    loans = pd.read_csv(path)
    x = build_features(loans)
    probability, ead, lgd = (model(x) for model in joblib.load(Path(directory, "peer.joblib")))
    scores = loans.iloc[:, :1].assign(
        pd=probability, ead=ead, lgd=lgd, expected_loss=probability * ead * lgd
    )
    scores.to_csv(out, index=False)


if __name__ == "__main__":
    jobs = {"study": run_study, "study_with_returns": partial(run_study, has_returns=True)}
    (jobs | {"score": score_file})[sys.argv[1]](*sys.argv[2:])
