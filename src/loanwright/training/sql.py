"""A predictor as steps of SQL, from columns that have been read to its raw output."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from loanwright.features.expressions import Expression, SavedVariable
from loanwright.features.sql import Node, SqlBuilder, build_binary, build_case, build_sum
from loanwright.features.sql_pipeline import SqlPipeline
from loanwright.models.fitted import EnsembleModel, LinearModel
from loanwright.models.trees.ensemble import Tree, TreeEnsemble
from loanwright.training.predictor import Predictor, SavedModel
from loanwright.training.scorecard import Scorecard
from loanwright.training.scorecard_sql import add_pair_points


@dataclass(frozen=True)
class SqlPredictor:
    """One model of a predictor, whose design matrix is in a pipeline."""

    sql: SqlBuilder
    model: SavedModel
    aliases: Mapping[int, str]
    """The pipeline's column for each column of the design matrix that the model uses."""

    def build_raw_output(self) -> Node:
        """Return the score of a scorecard, and any other model's output before its link."""
        sql, model = self.sql, self.model
        if isinstance(model, Scorecard):
            points = map(sql.build_column, self.aliases.values())
            return exp.cast(build_sum([exp.Literal.number(model.base), *points]), "double")
        if isinstance(model, EnsembleModel):
            return build_sum([part.build_raw_output() for part in self._split_parts(model)])
        if isinstance(model, LinearModel):
            products = self._build_products(model, model.terms, exact=False)
            return build_sum([sql.build_number(model.intercept, exact=False), *products])
        trees = [self._translate_tree(tree, tree.value) for tree in model.trees]
        return build_sum(trees or [sql.build_number(0)])

    def build_contributions(self, groups: Collection[Sequence[int]]) -> list[Node]:
        """Mirror the model's `compute_contributions`, for each of `groups` of terms."""
        sql, model = self.sql, self.model
        if isinstance(model, Scorecard):
            points = (exp.cast(sql.build_column(self.aliases[i]), "double") for (i,) in groups)
            return [build_binary(exp.Div, x, sql.build_number(-model.scale.factor)) for x in points]
        return [*map(build_sum, self._list_addends(groups))]

    def _list_addends(self, groups: Collection[Sequence[int]]) -> list[list[Node]]:
        """Return what each group's contribution is the sum of."""
        if isinstance(model := self.model, EnsembleModel):
            linear, trees = (part._list_addends(groups) for part in self._split_parts(model))
            return [first + second for first, second in zip(linear, trees, strict=True)]
        if isinstance(model, LinearModel):
            return [self._build_products(model, terms, exact=True) for terms in groups]
        assert isinstance(model, TreeEnsemble)
        changes = [tree.compute_leaf_contributions() for tree in model.trees]
        return [
            [
                self._translate_tree(tree, [sum(x.get(i, 0) for i in terms) for x in leaves])
                for tree, leaves in zip(model.trees, changes, strict=True)
                if not {*terms}.isdisjoint(tree.term)
            ]
            for terms in groups
        ]

    def _split_parts(self, model: EnsembleModel) -> list[SqlPredictor]:
        return [replace(self, model=model.linear), replace(self, model=model.trees)]

    def _build_products(self, model: LinearModel, terms: Sequence[int], exact: bool) -> list[Node]:
        sql, coefficients = self.sql, dict(zip(model.terms, model.coefficients, strict=True))
        return [
            build_binary(
                exp.Mul, sql.build_number(coefficients[i], exact), sql.build_column(self.aliases[i])
            )
            for i in terms
            if i in coefficients
        ]

    def _translate_tree(self, tree: Tree, values: Sequence[float]) -> Node:
        """Translate `tree`, nesting only each split's smaller side: six levels for 64 leaves."""
        sql = self.sql
        outputs = {~leaf: [value] for leaf, value in enumerate(values)}
        for split in reversed(range(len(tree.term))):
            merged = outputs[tree.left[split]] + outputs[tree.right[split]]
            # A subtree with one output needs no test.
            outputs[split] = merged if len(set(merged)) > 1 else merged[:1]

        def translate_subtree(node: int) -> Node:
            branches = []
            while len(outputs[node]) > 1:
                kind, small, large = exp.LTE, tree.left[node], tree.right[node]
                if len(outputs[small]) > len(outputs[large]):
                    kind, small, large = exp.GT, large, small  # type: ignore[assignment]
                column = sql.build_column(self.aliases[tree.term[node]])
                test = kind(this=column, expression=sql.build_number(tree.threshold[node]))
                branches.append((test, translate_subtree(small)))
                node = large
            return build_case(branches, sql.build_number(outputs[node][0], exact=False))

        return translate_subtree(0 if tree.term else -1)


def add_design_matrix(
    pipeline: SqlPipeline,
    predictor: Predictor,
    model_name: str | None,
    inputs: Mapping[str, str],
    prefix: str,
) -> SqlPredictor:
    """Add the steps that give a model's design matrix. `inputs` has each input's column."""
    sql, model = pipeline.sql, predictor.get_model(model_name)
    values = pipeline.create_aliases(f"{prefix}_value", predictor.get_term_groups(model_name))
    if isinstance(model, Scorecard):
        expressions = {item.name: get_value_expression(item) for item in model.characteristics}
        title, aliases, columns = "points", {}, {}
        for index, item in enumerate(model.characteristics):
            aliases[index] = pipeline.create_alias("points", item.name)
            value, points = (
                sql.build_column(values[item.name]),
                map(exp.Literal.number, item.points),
            )
            columns[aliases[index]] = sql.build_bin_lookup(item.bins, value, list(points))
    else:
        expressions, terms = predictor.recipe.variables, predictor.recipe.get_terms(model.kind)
        title, used = f"{prefix}_terms", sorted(model.terms_used)
        aliases = {i: pipeline.create_alias(f"{prefix}_term", terms[i].name) for i in used}
        columns = {aliases[i]: sql.translate(terms[i].expression, values) for i in used}
    step = {alias: sql.translate(expressions[name], inputs) for name, alias in values.items()}
    pipeline.add_step(f"{prefix}_variables", step)
    pipeline.add_step(title, columns)
    if isinstance(model, Scorecard) and model.pairs:
        aliases = add_pair_points(pipeline, model, values, aliases)
    return SqlPredictor(sql, model, aliases)


def add_prediction(
    pipeline: SqlPipeline, predictor: Predictor, inputs: Mapping[str, str], name: str
) -> None:
    """Add the column `name`, with the prediction of any model but a scorecard."""
    raw = add_design_matrix(pipeline, predictor, None, inputs, name).build_raw_output()
    pipeline.add_step(f"raw_{name}", {name: raw})
    link, column = predictor.scale, ("number", name)
    prediction = build_logistic(column) if link.binary else ("clip", column, link.low, link.high)
    pipeline.add_expressions(name, **{name: prediction})


def build_logistic(log_odds: Expression) -> Expression:
    return ("fill", ("div", 1.0, ("add", 1.0, ("exp", ("sub", 0.0, log_odds)))), 0.0)


def get_value_expression(variable: SavedVariable) -> Expression:
    """With no expression it is a category, whose column is read as it is."""
    return ("number", variable.name) if variable.expression is None else variable.expression
