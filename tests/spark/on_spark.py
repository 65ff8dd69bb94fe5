"""Running rules on Spark, with results in the form that `helpers.run` gives."""

import warnings

from helpers import frozen

import lemmasql.spark
from lemmasql.errors import DataWarning
from lemmasql.rule_file import RuleFile


def rows_of(frame):
    rows = [
        () if frame.columns == ["holds"] else frozen(list(row.asDict(recursive=True).values()))
        for row in frame.collect()
    ]
    assert len(rows) == len(set(rows)), "a row is repeated"
    return set(rows)


def run_on_spark(spark, rules, inputs={}, forced=None, **options):  # noqa: B006
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        frames = lemmasql.spark.run(spark, RuleFile(rules, forced=forced) if forced else rules, inputs, **options)
    return {name: rows_of(frame) for name, frame in frames.items()}
