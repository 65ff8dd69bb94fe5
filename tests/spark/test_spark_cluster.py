"""The examples on a cluster of two executor processes. A process has one Spark, so this file also is that process."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

TESTS = Path(__file__).parents[1]
EXAMPLES = TESTS.parent / "rules" / "examples"


def test_the_examples_survive_the_loss_of_an_executor(installed):
    quick = {
        **os.environ,
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
    }  # Short jobs never repay Java's best compiler.
    done = subprocess.run(
        [sys.executable, __file__], env=quick, capture_output=True, encoding="utf-8", timeout=1500, check=False
    )
    assert done.stdout.split() == ["payments", "sanctions", "packages"], done.stderr[-3000:]


def executors():
    children = psutil.Process().children(recursive=True)
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in alive if any("CoarseGrainedExecutorBackend" in word for word in child.cmdline())]


def holder_of_rows(spark):
    """The executor that holds the newest table, which the next round must read."""
    context = spark.sparkContext._jsc
    context.sc().listenerBus().waitUntilEmpty(120_000)  # The status store hears of a table only after a while.
    newest = context.sc().statusStore().rdd(max(context.getPersistentRDDs()))
    holder = newest.partitions().get().head().executors().head()
    return next(child for child in executors() if child.cmdline()[child.cmdline().index("--executor-id") + 1] == holder)


def main():
    sys.path.insert(0, str(TESTS))
    from helpers import run
    from on_spark import rows_of

    import lemmasql.spark

    with lemmasql.spark.connected("local-cluster[2,1,1024]") as spark:
        for name, kill_at, keeps in (
            ("payments", None, False),
            ("sanctions", "round 2", True),
            ("packages", "round 1", False),
        ):
            said, rules = [], EXAMPLES / name / f"{name}.dl"

            def listen(message, said=said, kill_at=kill_at):
                if kill_at and kill_at in message and not any(kill_at in earlier for earlier in said):
                    assert len(executors()) == 2
                    holder_of_rows(spark).kill()
                said.append(message)

            with tempfile.TemporaryDirectory() as folder:
                file = lemmasql.RuleFile(rules, facts=rules.parent, on_progress=listen)
                frames = lemmasql.spark.run(spark, file, checkpoints=folder if keeps else None)
                assert {name: rows_of(frame) for name, frame in frames.items()} == run(rules, facts=rules.parent)
            assert any("an executor was lost" in message for message in said) == bool(kill_at), said
            assert any("restoring" in message for message in said) == keeps, said
            print(name, flush=True)


if __name__ == "__main__":
    main()
