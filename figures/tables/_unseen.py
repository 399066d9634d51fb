"""The report on the unseen tables: what is printed, and the numbers that a text may quote."""

import numpy as np

from experiments.tables.protocol import ESTIMATOR, Case, Method

from .._report import Report, Table
from .._statistics import Sample, Verdict, describe, number
from . import _across
from ._across import BAGGED_CATBOOST, ESTIMATOR_ADDITIVE, ESTIMATOR_L1
from ._results import ESTIMATOR_L2, Results
from ._words import NOTHING, amount, column_title, percent

# The estimator's recipe under each other penalty. These have a table of their own.
RECIPE_VARIANTS = (ESTIMATOR_L2, ESTIMATOR_L1, ESTIMATOR_ADDITIVE)
# How a sentence ends, by the verdict on the claim that the estimator's ratio is below 1.
ENDINGS = {
    Verdict.SUPPORTED: "which is clearly lower",
    Verdict.CONTRADICTED: "which is clearly higher",
    Verdict.INCONCLUSIVE: "which is no clear difference",
    Verdict.NONE: "on too few tables for a verdict",
}


def geometric_mean(log_ratios: np.ndarray) -> str:
    return describe(Sample.exact(log_ratios), logs=True)


def summary_header(results: Results) -> list[str]:
    """The names of the columns that `summary` fills."""
    separable = _across.nearly_separable(results)
    rest = [f"mean of the other {np.sum(~separable)}"] if separable.any() else []
    return ["geometric mean", *rest, "median", "wins"]


def summary(results: Results, report: Report, key: str, log_ratios: np.ndarray) -> list[str]:
    """The geometric mean and the median of one ratio for each table, and how many are below 1."""
    cells = [report.quote(key, geometric_mean(log_ratios))]
    separable = _across.nearly_separable(results)
    if separable.any():
        cells.append(report.quote(f"{key}/rest", geometric_mean(log_ratios[~separable])))
    median = number(np.exp(np.median(log_ratios)))
    low, high = np.exp(_across.median_interval(log_ratios))
    if np.isfinite(high):
        median += f" [{number(low)}, {number(high)}]"
    cells.append(report.quote(f"{key}/median", median))
    cells.append(report.quote(f"{key}/wins", f"{np.sum(log_ratios < 0)} of {len(log_ratios)}"))
    return cells


def summary_notes(results: Results) -> list[str]:
    notes = ["In brackets: 95% intervals across tables. Wins: the tables on which the ratio is below 1."]
    separable = _across.nearly_separable(results)
    if separable.any():
        names = " and ".join(np.array(results.protocol.tables)[separable])
        notes.append(f"The second mean leaves out {names}, whose classes are nearly separable.")
    return notes


def verdict_table(results: Results, report: Report) -> Table:
    verdicts = _across.verdicts(results)
    rows = []
    for (measure, rival), log_ratios in _across.claimed_log_ratios(results).items():
        key = f"{measure}/{rival.name}"
        verdict = report.quote(f"{key}/verdict", verdicts[measure, rival].value)
        rows.append([measure, column_title(rival), *summary(results, report, key, log_ratios), verdict])
    header = ["ratio of", "against", *summary_header(results), "is it lower?"]
    notes = ["Harm: the loss with irrelevant columns ÷ that without. Verdicts are Holm-corrected."]
    title = "The primary claims about the estimator"
    return Table("verdicts", title, header, rows, left=2, notes=notes + summary_notes(results))


def method_table(results: Results, report: Report) -> Table:
    rows = []
    for method, rank in _across.mean_ranks(results).items():
        ratios = [NOTHING] * len(summary_header(results))
        if method != ESTIMATOR and results.has(ESTIMATOR):
            log_ratios = _across.log_ratios(results, ESTIMATOR, method)
            ratios = summary(results, report, f"loss/{method.name}", log_ratios)
        rank_text = report.quote(f"rank/{method.name}", f"{rank:.1f}")
        seconds = report.quote(f"seconds/{method.name}", number(_across.typical_seconds(results, method), 2))
        rows.append([column_title(method), *ratios, rank_text, seconds])
    header = ["method", *summary_header(results), "mean rank", "seconds"]
    notes = [
        "A ratio is the estimator's loss ÷ the method's, on the folds that both ran. Ranks are on the folds "
        "that all ran. Seconds: the geometric mean of a fit's processor time, with tuning.",
        *summary_notes(results),
    ]
    absent = [Method(peer).label for peer in results.protocol.not_installed]
    if absent:
        notes.append(f"Not run, since not installed: {'; '.join(absent)}.")
    return Table("methods", "Every method against the estimator", header, rows, notes=notes)


def mean_losses(results: Results, case: Case, methods: list[Method]) -> list[str]:
    return [amount(results.values(case, method).mean()) for method in methods]


def mean_seconds(results: Results, case: Case, methods: list[Method]) -> list[str]:
    return [f"{results.values(case, method, 'seconds').mean():.1f}" for method in methods]


def loss_table(results: Results) -> Table:
    methods = [method for method in results.protocol.methods if method not in RECIPE_VARIANTS]
    rows = [[case.table, *mean_losses(results, case, methods)] for case in results.clean]
    header = ["table", *map(column_title, methods)]
    fewest = _across.folds(results, *results.protocol.methods)
    if results.has(ESTIMATOR) and fewest < results.protocol.splits:
        header.append("estimator, fold 1" if fewest == 1 else f"estimator, folds 1 to {fewest}")
        for row, loss in zip(rows, _across.means(results, results.clean, ESTIMATOR, fewest), strict=True):
            row.append(amount(loss))
    notes = ["A mean over each method's own folds, so methods with fewer folds are tested on other rows."]
    return Table("errors", "Test RMSE, or log loss for classes", header, rows, notes=notes)


def time_table(results: Results) -> Table:
    methods = [method for method in _across.learners(results) if method not in RECIPE_VARIANTS]
    rows = [[case.table, *mean_seconds(results, case, methods)] for case in results.clean]
    header = ["table", *map(column_title, methods)]
    return Table("seconds", "Processor seconds of one fit", header, rows)


def recipe_table(results: Results) -> Table:
    methods = [method for method in RECIPE_VARIANTS if results.has(method)]
    rows = []
    for case in results.clean:
        rows.append([case.table, *mean_losses(results, case, methods), *mean_seconds(results, case, methods)])
    losses = [f"loss, {column_title(method)}" for method in methods]
    seconds = [f"seconds, {column_title(method)}" for method in methods]
    title = "The estimator's recipe under other penalties"
    return Table("recipes", title, ["table", *losses, *seconds], rows)


def harm_table(results: Results, report: Report) -> Table:
    """Each table's size, and what the irrelevant columns did to it."""
    p = results.protocol
    methods = _across.with_added_columns(results)
    harms = [_across.log_harms(results, method) for method in methods]
    rows = []
    for place, about in enumerate(p.described):
        classes = str(len(about.classes) or NOTHING)
        sizes = [f"{about.rows:,}", f"{len(about.columns):,}", classes]
        rows.append([p.tables[place], *sizes, *(number(np.exp(harm[place])) for harm in harms)])
    for method, harm in zip(methods, harms, strict=True):
        summary(results, report, f"own-harm/{method.name}", harm)
        if method in (ESTIMATOR, ESTIMATOR_L2, ESTIMATOR_L1):
            report.quote(f"share/{method.name}", percent(results.irrelevant_share(p.side_cases, method)))
            report.quote(f"kept/{method.name}", f"{_across.irrelevant_kept(results, method):g}")
    header = ["table", "rows", "columns", "classes", *map(column_title, methods)]
    title = f"The tables, and the loss with {p.irrelevant} irrelevant columns ÷ that without"
    return Table("harms", title if methods else "The tables", header, rows)


def quote_times(results: Results, report: Report) -> None:
    for rival in (_across.CATBOOST, BAGGED_CATBOOST):
        if results.has(ESTIMATOR, rival):
            log_ratios = _across.log_ratios(results, ESTIMATOR, rival, "seconds")
            summary(results, report, f"time/{rival.name}", log_ratios)


def quote_each_table(results: Results, report: Report) -> None:
    """The estimator's loss ÷ bagged CatBoost's, on single tables."""
    if results.has(ESTIMATOR, BAGGED_CATBOOST):
        log_ratios = _across.log_ratios(results, ESTIMATOR, BAGGED_CATBOOST)
        for table, log_ratio in zip(results.protocol.tables, log_ratios, strict=True):
            report.quote(f"loss/{BAGGED_CATBOOST.name}/{table}", number(np.exp(log_ratio)))


def answer(results: Results, report: Report) -> str:
    """A sentence for each of the study's three questions."""
    verdicts = _across.verdicts(results)
    questions = {
        ("loss", BAGGED_CATBOOST): "The estimator's loss is {} times bagged CatBoost's, {}.",
        ("loss", ESTIMATOR_L2): "Its loss is {} times that of the same recipe under L2, {}.",
        ("harm", BAGGED_CATBOOST): "Its harm from irrelevant columns is {} times bagged CatBoost's, {}.",
    }
    sentences = []
    for (measure, rival), sentence in questions.items():
        if (measure, rival) in verdicts:
            ratio = report.values[f"{measure}/{rival.name}"]
            sentences.append(sentence.format(ratio, ENDINGS[verdicts[measure, rival]]))
    return "\n".join(sentences)


def analyse(results: Results) -> Report:
    report = Report("the unseen tables")
    quote_times(results, report)
    quote_each_table(results, report)
    tables = [
        loss_table(results),
        time_table(results),
        recipe_table(results),
        harm_table(results, report),
        method_table(results, report),
        verdict_table(results, report),
    ]
    report.tables = [table for table in tables if table.rows and len(table.header) > table.left]
    report.quote("answer", answer(results, report))
    return report
