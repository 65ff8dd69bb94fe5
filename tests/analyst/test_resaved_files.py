"""Rules and data, as other programs save them."""

import gzip
from pathlib import Path

import pytest
from fuzz import data_corpus
from helpers import refusal, run

RULES = '% Who pays?\r\npays("Müller Söhne", “café €”, 3 - 1).\r\noutput pays.\r\n'
PADDING = "% A long file of plain words, among which the odd line is easily missed.\n" * 200
ENCODINGS = ["utf-8-sig", "utf-16", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("padding", ["", PADDING], ids=["short", "long"])
def test_rules_saved_on_windows(tmp_path, save, encoding, padding):
    save("r.dl", (padding + RULES).encode(encoding))
    assert run(tmp_path / "r.dl") == {"pays": {("Müller Söhne", "café €", 2)}}


@pytest.mark.parametrize(
    ("data", "remedy"),
    [
        ((PADDING + RULES).encode() + b"% caf\xe9", "save the file as UTF-8"),
        ((PADDING + 'pays("Москва банк").').encode("cp1251"), "save the file as UTF-8"),
        ((PADDING + 'pays("東京銀行").').encode("shift_jis"), "save the file as UTF-8"),
        ("pays(a).".encode("utf-16-le"), "UTF-16"),
        ("pays(\u2018a b\u2019).".encode(), "put the text in double quotes"),
        ("pays(3 \u2013 1).".encode(), "write `-`"),
    ],
    ids=["mixed", "cyrillic", "japanese", "unmarked", "single quotes", "dash"],
)
def test_rules_that_cannot_be_read_as_they_are(tmp_path, save, data, remedy):
    save("r.dl", data)
    assert remedy in refusal(tmp_path / "r.dl").diagnostics[0].help


@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"])
@pytest.mark.slow
def test_the_payments_in_every_format_and_encoding(tmp_path, save, suffix):
    def rows(name, data):
        save(name, data)
        columns = "id: int, payer: text, amount: decimal, day: date, note: text?"
        save("r.dl", f'input p({columns}) from "{name}". output p.')
        return run(Path(tmp_path, "r.dl"))["p"]

    is_text, clean, data = suffix not in ("parquet", "xlsx"), data_corpus()["csv"], data_corpus()[suffix]
    expected = rows("clean.csv", clean)
    assert len(expected) == 7
    assert rows(f"Q1 [final] l'été.{suffix.upper()}", data) == rows(f"p.{suffix}.gz", gzip.compress(data)) == expected
    accented = {(id, payer.replace("fjord", "Fjørd €"), *rest) for id, payer, *rest in expected}
    for encoding in ENCODINGS * is_text:
        text = data.decode().replace("fjord", "Fjørd €").replace("\n", "\r\n")
        assert rows(f"p.{suffix}", text.encode(encoding)) == accented


def test_a_failed_json_export_is_not_an_empty_relation(tmp_path, save):
    save("p.json", "")
    save("r.dl", 'input p(x: int) from "p.json". output p.')
    assert "p.json is empty" in str(refusal(tmp_path / "r.dl"))
