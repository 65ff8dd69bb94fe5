"""Files in object storage."""

import gzip
import io
from pathlib import Path

import pyarrow
import pytest
from database_servers import cli
from pyarrow import parquet

import lemmasql
from lemmasql.databases import s3

pytestmark = pytest.mark.slow  # the server takes seconds to start


def run(source, *options, status=0):
    Path("rules.dl").write_text(f"input t from {source}.\noutput t.")
    return cli("run", "rules.dl", *options, status=status)


def put_parquet(bucket, key, **columns):
    parquet.write_table(pyarrow.table(columns), content := io.BytesIO())
    bucket.put_object(Key=key, Body=content.getvalue())


def contents(bucket):
    return {entry.key: entry.get()["Body"].read() for entry in bucket.objects.all() if not entry.key.endswith("/")}


def test_patterns_match_as_they_do_for_files(bucket):
    keys = [
        "a.csv",
        "parts/b.csv",
        "parts/c[1].csv",
        "parts/c1.csv",
        "parts/.d.csv",
        "parts/x/e.csv",
        "parts/x/y/f.csv",
    ]
    for number, key in enumerate(keys):
        bucket.put_object(Key=key, Body=f"n\n{number}\n".encode())
        Path("local", key).parent.mkdir(parents=True, exist_ok=True)
        Path("local", key).write_text(f"n\n{number}\n")
    for pattern in (
        "a.csv",
        "*.csv",
        "parts/*.csv",
        "**/*.csv",
        "parts/**",
        "p*/?/*.csv",
        "parts/c[1].csv",
        "parts/[bx].csv",
    ):
        assert run(f'"s3://{bucket.name}/{pattern}"') == run(f'"local/{pattern}"'), pattern


def test_partitions_archives_and_options(bucket):
    put_parquet(bucket, "sales/year=2025/part 0.parquet", n=[1])
    put_parquet(bucket, "sales/year=2026/part 0.parquet", n=[2])
    run(f'"s3://{bucket.name}/sales/*/*.parquet"', "-D", "out")
    assert Path("out/t.csv").read_text() == "n,year\n1,2025\n2,2026\n"
    bucket.put_object(Key="old.csv.gz", Body=gzip.compress("name\nžluť\n".encode("cp1250")))
    assert "žluť" in run(f'"s3://{bucket.name}/old.csv.gz" with (encoding: "cp1250")')


def test_errors_name_the_object(bucket):
    bucket.put_object(Key="parts/payments.csv", Body=b"a,b\n1,2\n3,4,5\n")
    assert f"s3://{bucket.name}/parts/payments.csv, line 3" in run(f'"s3://{bucket.name}/parts/*.csv"', status=1)
    assert "did you mean `payments.csv`" in run(f'"s3://{bucket.name}/parts/payment.csv"', status=1)
    assert "needs a pattern" in run(f'"s3://{bucket.name}/parts"', status=1)
    assert "bucket" in run('"s3://absent/*.csv"', status=1).partition("help:")[2]
    assert "hidden" not in run(f'"s3://key:hidden@{bucket.name}/a.csv"', status=1)


def test_a_script_names_no_copy(bucket):
    put_parquet(bucket, "a.parquet", n=[1])
    run(f'"s3://{bucket.name}/a.parquet"')
    assert "--stage" in cli("compile", "rules.dl", status=1)


@pytest.mark.parametrize("store", [(), ("--db", "store.duckdb")])
def test_outputs_are_those_of_a_folder(bucket, store):
    Path("rules.dl").write_text('a(1). b("é"). output a, b.')
    cli("run", "rules.dl", "-D", "out")
    cli("run", "rules.dl", "-D", f"s3://{bucket.name}/out/", *store)
    assert contents(bucket) == {path.as_posix(): path.read_bytes() for path in Path("out").iterdir()}
    assert "cannot write s3://absent/out" in cli("run", "rules.dl", "-D", "s3://absent/out", *store, status=1)
    assert not Path("s3:").exists()


def test_a_failed_upload_replaces_nothing(bucket, monkeypatch):
    Path("rules.dl").write_text("a(1). b(1). output a, b.")
    cli("run", "rules.dl", "-D", f"s3://{bucket.name}")
    before, upload = contents(bucket), s3._upload

    def failing(path, *arguments):
        upload(path, *arguments)
        if path.name == "b.csv":
            raise OSError("the network is down")

    monkeypatch.setattr(s3, "_upload", failing)
    Path("rules.dl").write_text("a(2). b(2). output a, b.")
    assert "the network is down" in cli("run", "rules.dl", "-D", f"s3://{bucket.name}", status=1)
    assert contents(bucket) == before


def test_an_output_never_replaces_an_input(bucket):
    bucket.put_object(Key="data/t.csv", Body=b"N\n1\n")
    assert "the rules read" in run(f'"s3://{bucket.name}/data/*.csv"', "-D", f"s3://{bucket.name}/data", status=1)
    assert contents(bucket) == {"data/t.csv": b"N\n1\n"}


def test_a_failure_among_the_copies_says_which_outputs_are_new(bucket, monkeypatch):
    Path("rules.dl").write_text("a(1). b(1). c(1). output a, b, c.")
    cli("run", "rules.dl", "-D", f"s3://{bucket.name}")
    before, upload = contents(bucket), s3._upload

    def losing(path, files, draft):
        if path.name != "b.csv":
            upload(path, files, draft)

    monkeypatch.setattr(s3, "_upload", losing)
    Path("rules.dl").write_text("a(2). b(2). c(2). output a, b, c.")
    assert "a.csv replaced; b.csv may be old or new" in cli("run", "rules.dl", "-D", f"s3://{bucket.name}", status=1)
    assert [key for key, content in contents(bucket).items() if content != before[key]] == ["a.csv"]


def test_an_untrusted_connection_reads_no_object(bucket):
    bucket.put_object(Key="t.csv", Body=b"n\n1\n")
    with lemmasql.connect(trusted=False) as db, pytest.raises(lemmasql.Error, match="untrusted"):
        db.set_rules(f'input t from "s3://{bucket.name}/t.csv".')
