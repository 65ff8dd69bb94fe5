"""Four workloads as a Spark user would write them by hand: semi-naive loops over DataFrames.

They follow the usual advice. Each round joins only the delta, a small fixed table is broadcast and a large one is
partitioned by its join key and cached, lineage is cut in every round, and adaptive execution stays on.
"""

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

BROADCAST_ROWS = 500_000


def fixed(frame: DataFrame, key: str) -> DataFrame:
    """A table that every round joins on `key`."""
    frame = frame.repartition(key).cache()
    return f.broadcast(frame) if frame.count() <= BROADCAST_ROWS else frame


def cut(frame: DataFrame) -> DataFrame:
    """A plain checkpoint keeps Spark's estimate of its size, which a self-join squares in each round until planning
    never ends. From the cache it gets its true size.
    """
    checkpoint = frame.cache().localCheckpoint()
    frame.unpersist()
    return checkpoint


def fixpoint(start: DataFrame, step, checkpoint=lambda frame: frame.localCheckpoint()) -> DataFrame:
    partitions = int(start.sparkSession.conf.get("spark.sql.shuffle.partitions"))
    total = delta = checkpoint(start.distinct())
    while True:
        delta = checkpoint(step(delta, total).distinct().join(total, total.columns, "left_anti"))
        if delta.isEmpty():
            return total
        total = total.union(delta).coalesce(partitions).localCheckpoint(eager=False)


def closure(edge: DataFrame) -> DataFrame:
    onward = fixed(edge.toDF("y", "z"), "y")
    return fixpoint(edge, lambda delta, _: delta.join(onward, "y").select("x", f.col("z").alias("y")))


def reach(edge: DataFrame, source: DataFrame) -> DataFrame:
    edge = fixed(edge, "x")
    return fixpoint(source, lambda delta, _: delta.join(edge, "x").select(f.col("y").alias("x")))


def shortest(road: DataFrame, source: DataFrame) -> DataFrame:
    road = fixed(road, "x")
    best = delta = source.distinct().withColumn("d", f.lit(0)).localCheckpoint()
    while not delta.isEmpty():
        offers = (
            delta.join(road, "x").groupBy(f.col("y").alias("x")).agg(f.min(f.col("d") + f.col("length")).alias("new"))
        )
        is_better = f.coalesce(f.col("new") < f.col("d"), f.col("d").isNull())
        both = cut(
            best.join(offers, "x", "full").select("x", f.least("d", "new").alias("d"), is_better.alias("better"))
        )
        best, delta = both.drop("better"), both.where("better").drop("better")
    return best


def points_to(address_of: DataFrame, assign: DataFrame, load: DataFrame, store: DataFrame) -> DataFrame:
    assign, load, store = fixed(assign, "q"), fixed(load, "q"), fixed(store, "p")

    def loaded(first: DataFrame, second: DataFrame) -> DataFrame:
        pairs = first.toDF("q", "r").join(load, "q").select("p", "r").distinct()
        return pairs.join(second.toDF("r", "o"), "r").select("p", "o")

    def stored(first: DataFrame, second: DataFrame) -> DataFrame:
        pairs = first.toDF("p", "r").join(store, "p").select("r", "q").distinct()
        return pairs.join(second.toDF("q", "o"), "q").select("r", "o")

    def step(delta: DataFrame, total: DataFrame) -> DataFrame:
        found = delta.toDF("q", "o").join(assign, "q").select("p", "o")
        for rule in (loaded, stored):
            found = found.union(rule(delta, total)).union(rule(total, delta))
        return found

    return fixpoint(address_of, step, cut)


LOOPS = {loop.__name__: loop for loop in (closure, reach, shortest, points_to)}
