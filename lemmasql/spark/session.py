"""Our use of a session that the caller owns: its settings, the tables that we keep in it, and its errors."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from math import ceil, log2
from typing import TYPE_CHECKING, Any

from lemmasql.errors import NOWHERE, DataError, Diagnostic, Error, EvaluationError, Span
from lemmasql.spark.sql.values import BEYOND

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

OLDEST_VERSION = (4, 3)
SETTINGS = {
    # Our SQL has its meaning only under these.
    "spark.sql.ansi.enabled": "true",
    "spark.sql.ansi.doubleQuotedIdentifiers": "true",
    "spark.sql.ansi.enforceReservedKeywords": "false",
    "spark.sql.caseSensitive": "false",
    "spark.sql.crossJoin.enabled": "true",
    "spark.sql.decimalOperations.allowPrecisionLoss": "false",
    "spark.sql.groupByOrdinal": "true",
    "spark.sql.icu.caseMappings.enabled": "true",
    "spark.sql.json.enableExactStringParsing": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
    "spark.sql.variable.substitute": "false",
    # No row of a file may go missing, or pass unchecked.
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    # Otherwise Spark can fail to plan a lateral join, and a union of checkpoints.
    "spark.sql.alwaysInlineCommonExpr": "true",
    "spark.sql.constraintPropagation.enabled": "false",
    # These keep rows where they are.
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.sql.maxSinglePartitionBytes": str(2**63 - 1),
    "spark.sql.requireAllClusterKeysForCoPartition": "false",
    "spark.sql.adaptive.forceOptimizeSkewedJoin": "true",
}
DEPRECATED = {"spark.sql.parser.escapedStringLiterals"}  # Setting it gives a warning, and its default suits us.
ADAPTIVE, PARTITIONS = "spark.sql.adaptive.enabled", "spark.sql.shuffle.partitions"
BROADCAST_BYTES = "spark.sql.autoBroadcastJoinThreshold"
INTERPRETING = {"spark.sql.codegen.wholeStage": "false", "spark.sql.codegen.factoryMode": "NO_CODEGEN"}
COMPILE_FROM = 5_000  # Fewer rows are interpreted sooner than Spark can generate code for them.
SHARE_FROM = 1_000_000  # One core goes through fewer rows sooner than several can exchange them.
FEWEST_ROWS, MOST_ROWS = 100_000, 4_000_000  # in a partition
MOST_FACTORS = 32


class RowsLost(EvaluationError):
    """An executor has gone, with rows that only it held."""


# For what Spark says: the kind of our error, its code, its message and its remedy.
KNOWN_CAUSES: dict[str, tuple[type[Error], str, str, str]] = {
    r"CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND|Checkpoint block \S+ not found|FetchFailed|ExecutorLostFailure": (
        RowsLost,
        "spark",
        "Spark lost an executor",
        "look in its log for why it stopped",
    ),
    r"\[(NUMERIC_VALUE_OUT_OF_RANGE|CAST_OVERFLOW|\w*ARITHMETIC_OVERFLOW|DATETIME_OVERFLOW)": (
        EvaluationError,
        "fault",
        "a value outgrew its type",
        "round it, or use `float(...)`",
    ),
    "OutOfMemoryError|Not enough memory": (
        EvaluationError,
        "memory",
        "memory ran out",
        "give Spark's executors and its driver more",
    ),
    "StackOverflowError": (
        EvaluationError,
        "not-on-spark",
        "Java's stack ran out",
        "where a pattern repeats a group over a long text, write `[ab]*` for `(a|b)*`, or raise Java's `-Xss`",
    ),
    "UNABLE_TO_INFER_SCHEMA": (
        DataError,
        "missing-file",
        "Spark found no Parquet file",
        'name other files with their ending, as in "parts/*.csv"',
    ),
    "CANNOT_READ_FILE_FOOTER|is not a Parquet file": (
        DataError,
        "unreadable-data",
        "Spark met a file that is damaged or is not Parquet",
        'export it again, or add `with (format: "csv")` if it is text',
    ),
    "CANNOT_MERGE_(SCHEMAS|INCOMPATIBLE)": (
        DataError,
        "bad-value",
        "Spark met files in which a column has different types",
        "name each kind of file in a source of its own, after a comma",
    ),
    "PARQUET_TYPE_ILLEGAL": (
        DataError,
        "not-on-spark",
        "Spark met a type that it cannot read, such as a time in nanoseconds,",
        "convert the file with `lemmasql run -D DIR --format parquet`",
    ),
    "Unexpected end of input stream|ZipException|not a gzip file": (
        DataError,
        "unreadable-data",
        "Spark met a file that is damaged or cut short",
        "copy or export it again",
    ),
    "Relative path in absolute URI": (
        DataError,
        "not-on-spark",
        "Spark met a file with a colon in its name",
        "rename it",
    ),
}


@dataclass(eq=False)
class Stored:
    """Rows that the executors hold, under the name of a temporary view.

    Spark estimates the size of a join as the product of its inputs' sizes, and a checkpoint keeps that estimate.
    `factors` says of how many sizes it is the product.
    """

    view: str
    frame: DataFrame
    factors: int
    rows: int = 0


class Session:
    """Leaving the `with` block restores the settings, and frees every table that was not `kept`."""

    def __init__(self, spark: SparkSession) -> None:
        self.spark = spark
        self._prefix, self._numbers = f"lemmasql_{os.urandom(4).hex()}", count(1)
        self._original: dict[str, str | None] = {}
        self._current: dict[str, str | None] = {}
        self._views: dict[str, Stored | None] = {}

    def __enter__(self) -> Session:
        with worded("connecting"):
            version = self.spark.version
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_VERSION:
            remedy = f"use Spark {'.'.join(map(str, OLDEST_VERSION))} or later"
            raise EvaluationError(Diagnostic("spark", f"Spark {version} is too old", help=remedy))
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # A session that has died cannot be tidied, and its first error says more than this one would.
        with suppress(Error) if kind else nullcontext(), worded("restoring the session"):
            self.configure(self._original)
            for view, stored in list(self._views.items()):
                self.free(stored) if stored else self.spark.catalog.dropTempView(view)

    def configure(self, settings: Mapping[str, str | None]) -> None:
        """None stands for the caller's own value."""
        for name, value in settings.items():
            if name not in self._original:
                self._original[name] = self._current[name] = self.spark.conf.get(name, None)
            if name in DEPRECATED and self._original[name] is None:
                continue
            if (value := value or self._original[name]) != self._current[name]:
                self.spark.conf.unset(name) if value is None else self.spark.conf.set(name, value)
                self._current[name] = value

    @cached_property
    def cores(self) -> int:
        """A range has a partition for each core. Spark Connect has no other way to ask."""
        return int(self.row("SELECT max(part) + 1 FROM (SELECT spark_partition_id() AS part FROM range(100000))")[0])

    def partitions_for(self, rows: int) -> int:
        """The number doubles when it grows, so that a growing relation is seldom shuffled anew."""
        if rows < SHARE_FROM:
            return 1
        if rows <= MOST_ROWS * self.cores:
            return min(self.cores, 1 << ceil(log2(rows / FEWEST_ROWS)))
        return self.cores << ceil(log2(rows / MOST_ROWS / self.cores))

    def plan_for(self, rows: int, partitions: int, is_adaptive: bool) -> None:
        """Unless Spark may adapt its plan to the rows, it joins as our hints say, and its results stay partitioned."""
        self.configure(
            {
                ADAPTIVE: str(is_adaptive).lower(),
                PARTITIONS: str(partitions),
                BROADCAST_BYTES: None if is_adaptive else "-1",
                **(INTERPRETING if rows < COMPILE_FROM else dict.fromkeys(INTERPRETING)),
            }
        )

    def row(self, query: str) -> Any:
        return self.spark.sql(query).collect()[0]

    def name(self, frame: DataFrame) -> str:
        view = f"{self._prefix}_{next(self._numbers)}"
        frame.createTempView(view)
        self._views[view] = None
        return view

    def store(self, query: str, is_single: bool = False, factors: int = 1) -> Stored:
        """Cuts the rows off from their lineage. They are computed at the latest when they are first read.

        Where each round joins a relation with itself, the estimate of its size would soon have millions of digits.
        Spark would also shuffle a `single` partition that it takes to be huge. Passing through the cache, where Spark
        learns the true size, prevents both.
        """
        frame = self.spark.sql(query)
        frame = frame.coalesce(1) if is_single else frame
        if factors > (1 if is_single else MOST_FACTORS):
            frame.persist()
            try:
                checkpoint, factors = frame.localCheckpoint(), 1
            finally:
                frame.unpersist()
        else:
            checkpoint = frame.localCheckpoint(eager=False)
        stored = Stored(self.name(checkpoint), checkpoint, factors)
        self._views[stored.view] = stored
        return stored

    def counted(self, stored: Stored) -> Stored:
        stored.rows = self.row(f"SELECT count(*) FROM {stored.view}")[0]
        return stored

    def keep(self, stored: Stored) -> None:
        """Spark frees its rows once the caller has dropped every frame that reads them."""
        self._views[stored.view] = None

    def free(self, stored: Stored) -> None:
        self.spark.catalog.dropTempView(stored.view)
        del self._views[stored.view]
        # Under Spark Connect, the server frees the rows when we drop the frame.
        if "_jdf" in vars(stored.frame):
            stored.frame._jdf.queryExecution().logical().rdd().unpersist(False)


@contextmanager
def worded(doing: str, span: Span = NOWHERE) -> Iterator[None]:
    """Turns what Spark raises into our own errors. `doing` completes "while ..."."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in ("pyspark", "py4j", "grpc"):
            raise
        raise _translated(str(error), doing, span) from error


def _translated(cause: str, doing: str, span: Span) -> Error:
    def problem(code: str, message: str, remedy: str, *notes: str) -> Diagnostic:
        return Diagnostic(code, f"{message} while {doing}", span, remedy, notes)

    if found := re.search(f"{BEYOND}([^;\n]*);", cause):
        remedy = "keep such values from the function with `if(...)`, or run this on DuckDB"
        return EvaluationError(problem("not-on-spark", f"Spark met {found[1]}, which it cannot do exactly,", remedy))
    if found := re.search(r"\[PATH_NOT_FOUND\] Path does not exist: (.*?)\.? SQLSTATE", cause):
        remedy = "the cluster itself must be able to read it under that name"
        return DataError(problem("missing-file", f"Spark found no file {found[1]}", remedy))
    for pattern, (kind, code, message, remedy) in KNOWN_CAUSES.items():
        if re.search(pattern, cause):
            return kind(problem(code, message, remedy))
    reasons = re.findall(r'(?:(?:Exception|Error): |details = ")(.+)', cause)[-1:] or cause.strip().splitlines()[:1]
    remedy = "look into the cause that Spark gave"
    return EvaluationError(problem("spark", "Spark failed", remedy, *(line[:300] for line in reasons)))
