"""The stages of a study, in order. Each is given only the data and the settings that it reads."""

from dataclasses import replace

from loanwright._runtime.arrays import Mask
from loanwright._runtime.exceptions import LoanwrightError, OptionRef
from loanwright._runtime.progress import Progress, prefix_progress
from loanwright.credit.assembly import AssembledModel, assemble_models
from loanwright.credit.book.book import LoanBook
from loanwright.credit.book.economy import MacroSeries
from loanwright.credit.book.segments import build_segments
from loanwright.credit.data_summary import (
    check_age_features,
    check_as_of,
    check_rows,
    check_schedules,
    summarise_data,
)
from loanwright.credit.decision.approval import approve_loans
from loanwright.credit.decision.break_even import compute_break_even_rates
from loanwright.credit.decision.policies import DecisionResults, evaluate_policies
from loanwright.credit.decision.profits import build_decision_data
from loanwright.credit.lgd_ead.fitting import fit_loss_models, summarise_scheduled_ead
from loanwright.credit.model_parts import PartsFitter
from loanwright.credit.overrides import check_pins
from loanwright.credit.pd.fitting import fit_pd_models
from loanwright.credit.portfolio.exposures import (
    build_lifetime_exposures,
    build_remaining_exposures,
)
from loanwright.credit.portfolio.returns import evaluate_return_models, summarise_returns
from loanwright.credit.portfolio.risk import RiskResults, simulate_portfolio_risk
from loanwright.credit.portfolio.summary import PortfolioSummary, summarise_portfolio
from loanwright.credit.portfolio.term_structure import TimingResults, summarise_timing
from loanwright.credit.predictions import predict_loan_risk
from loanwright.credit.results import StudySections
from loanwright.credit.sample.definition import define_sample, filter_book, resolve_sample_column
from loanwright.credit.sample_scores import tabulate_tape_samples
from loanwright.credit.scoring.model import ScoringModel
from loanwright.credit.screening.pd_variables import constrain_pd_variables
from loanwright.credit.screening.training_data import screen_book
from loanwright.credit.screening.variables import find_pricing_columns
from loanwright.credit.settings import FORMAT_VERSION, StudySettings
from loanwright.credit.validation.pd_validation import PdValidationResults, validate_pd_models
from loanwright.io.raw import RawTable
lazy from loanwright.credit.rejects.applicants import read_rejected
lazy from loanwright.credit.rejects.fitting import (
    drop_unknown_variables,
    extend_to_rejects,
    infer_rejects,
)


def run_stages(
    loaded_book: LoanBook,
    settings: StudySettings,
    progress: Progress,
    macro: MacroSeries | None = None,
    rejected_file: RawTable | None = None,
) -> StudySections:
    settings = resolve_sample_column(settings, loaded_book.frame.columns, loaded_book.roles)
    filtered = filter_book(loaded_book, settings)
    sample = define_sample(filtered.book, settings.model_copy(update={"as_of": filtered.as_of}))
    book, window, split = sample
    is_refitted = settings.refit and bool(split.holdout_mask.any())
    progress("Screening the columns for leakage")
    data, excluded, settings = screen_book(book, window, split, settings)
    rows, segments = window.modelling_mask, build_segments(book)
    pd_data, rejected = constrain_pd_variables(data.take(rows), settings), None
    if rejected_file:
        rejected = read_rejected(rejected_file, book, data.variables, settings)
        pd_data = drop_unknown_variables(pd_data, rejected, [*settings.keep, *settings.variables])
        excluded |= rejected.unknown
    pricing = find_pricing_columns(book, pd_data.variables)
    pd_progress = prefix_progress(progress, "Modelling PD")
    pd_fit, loss_models = data.run_concurrently(
        lambda: fit_pd_models(pd_data, split.take(rows), pricing, settings, pd_progress),
        lambda: fit_loss_models(book, window, split.train_mask, data, settings, progress),
    )
    exposure, severity, loss_rate = (
        loss_models.exposure,
        loss_models.severity,
        loss_models.loss_rate,
    )

    progress("Modelling default and prepayment timing")
    predictions = predict_loan_risk(
        book, window, split, data, pd_fit, loss_models, settings, is_refitted
    )
    final, returns = predictions.final, None
    fitter = PartsFitter(sample, pd_data, pd_fit, loss_models, predictions, pricing, settings)
    tested_networks = networks = None
    if final.returns:
        progress(stage_name := "Modelling returns")
        stage = prefix_progress(progress, stage_name)
        test, tested_networks, networks = evaluate_return_models(
            book, window, split, data, predictions, settings, stage
        )
        returns = summarise_returns(book, segments, final, test)
    elif settings.net:
        raise LoanwrightError(
            t"{OptionRef('net')} predicts returns, which need an amount, a term, a rate and a "
            t"total paid that follows from them. Name those columns with "
            t"{OptionRef('roles', {'ROLE': 'COL'})}, or omit {OptionRef('net')}."
        )

    tested, shipped = data.run_concurrently(
        lambda: fitter.fit_parts(tested_networks, macro, is_tested=True),
        lambda: fitter.fit_parts(networks, macro, is_tested=False) if is_refitted else None,
    )
    shipped = shipped or tested

    def select_policy() -> tuple[DecisionResults | None, Mask | None]:
        progress("Selecting the approval policy")
        profits = build_decision_data(book, window, predictions, loss_models, settings)
        masks = rows & ~split.holdout_mask, split.holdout_mask
        if not (profits and (decision := evaluate_policies(profits, *masks, settings.seed))):
            return None, None
        if (return_model := shipped.parts.returns) and final.projection:
            rates = compute_break_even_rates(book, segments, return_model, final.projection)
            decision = replace(decision, break_even=rates)
        return decision, approve_loans(profits.pd, profits.npv, decision.cutoff)

    def simulate_risk() -> RiskResults | None:
        progress("Simulating portfolio losses")
        lifetime = build_lifetime_exposures(book.weighted_amount, final, loss_rate, settings.loss)
        if not lifetime:
            return None
        dependence = shipped.dependence or fitter.estimate_dependence(not is_refitted)
        remaining = build_remaining_exposures(lifetime, final)
        return simulate_portfolio_risk(lifetime, remaining, dependence, segments, settings)

    decision, approved = select_policy()
    inference = None
    if rejected:
        stage = prefix_progress(progress, "Inferring the rejects")
        inputs = pd_data, split.take(rows), pd_fit, rejected, pricing, settings, stage
        inference = infer_rejects(book, *inputs)
        pd_fit = inference.fit

    def complete_models() -> tuple[PdValidationResults, AssembledModel, AssembledModel]:
        progress("Validating the PD models")
        validation = validate_pd_models(
            book, rows, split, pd_data, pd_fit, approved, settings.scorecard, settings.segments
        )
        cutoff = decision.cutoff if decision else None
        tested_parts = tested.parts._replace(default=pd_fit.train_model, cutoff=cutoff)
        refitted_parts = shipped.parts._replace(default=pd_fit.final_model, cutoff=cutoff)
        parts = tested_parts, refitted_parts if is_refitted else None
        return validation, *assemble_models(sample, pd_data, *parts, validation, pricing, settings)

    def summarise_book() -> tuple[RiskResults | None, PortfolioSummary, TimingResults | None]:
        return (
            simulate_risk(),
            summarise_portfolio(book, window, split.holdout_mask, segments, predictions, loss_rate),
            summarise_timing(book, window, final),
        )

    # The first job seldom holds the GIL, and the second often does.
    (risk, portfolio, timing), (validation, tested_model, model) = data.run_concurrently(
        summarise_book, complete_models
    )
    ead_results = exposure.results if exposure else None
    if not exposure and final.ead is not None:
        ead_results = summarise_scheduled_ead(book, final.pd * final.population_weight, final.ead)
    warnings = [
        *check_pins(settings),
        *check_rows(book, window),
        *check_age_features(book, data.variables, settings.protected_age),
        *check_schedules(book, window, has_returns=returns is not None),
        *check_as_of(filtered.book, sample, settings.as_of),
    ]
    resolved = {"as_of": window.as_of, "format_version": FORMAT_VERSION}
    sections = StudySections(
        data=summarise_data(filtered.book, sample, excluded, warnings, filtered.left_out),
        default=pd_fit.results,
        scorecard=model.scorecard,
        validation=validation,
        exposure=ead_results,
        severity=severity.results if severity else None,
        portfolio=portfolio,
        timing=timing,
        returns=returns,
        decision=decision,
        risk=risk,
        model=model.model,
        settings=settings.model_copy(update=resolved),
        rejects=inference.results if inference else None,
        tested_model=tested_model.model,
        tested_scorecard=tested_model.scorecard,
        samples=tabulate_tape_samples(loaded_book, sample, tested_model, model, excluded),
        economy=shipped.economy,
    )
    if not (rejected and inference):
        return sections

    def extend_model(model: ScoringModel) -> ScoringModel:
        is_fitted = ~split.holdout_mask[rows] | (model is not sections.tested_model)
        return extend_to_rejects(model, book, rejected, pd_data.take(is_fitted))

    return sections.update_models(extend_model)
