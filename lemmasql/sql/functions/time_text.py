"""The SQL that reads a time from its text, alike in every session."""


def timestamp_of_text() -> str:
    """DuckDB reads `01/02/03` as the year 1, and a time with no zone as local. Its 1.4 wants seconds before a zone."""
    clock = r"[T ]\d\d?:\d\d(:\d\d(\.\d{{1,6}}0*)?)?"
    zone = r"Z| ?[+-]([01]\d|2[0-3])(:?[0-5]\d){{0,2}}| UTC| [A-Z][a-z]+/[\w/-]+"
    text = rf"regexp_extract({{0}}, '^\s*(\d\d\d\d-\d\d?-\d\d?({clock}({zone})?)?)\s*$', 1)"
    for lacking, mended in (
        (r"^([\d-]+)$", r"\1 00:00"),
        (r"([T ]\d+:\d\d)($|[^:])", r"\1:00\2"),
        (r"([T ][\d:.]+)$", r"\1Z"),
        (r" ([+-])", r"\1"),
    ):
        text = f"regexp_replace({text}, '{lacking}', '{mended}')"
    return f"make_timestamp(epoch_us({text}::TIMESTAMPTZ))"


def timestamp_by_format() -> str:
    """DuckDB reads `03` under `%Y` as the year 3, and the word `epoch` under any format."""
    time = "make_timestamp(epoch_us(strptime(CASE WHEN lower(trim({0})) != 'epoch' THEN {0} END, {1})))"
    has_whole_year = "year(lemmasql_time) >= 1000 OR contains({0}, strftime(lemmasql_time, '%Y'))"
    return f"list_filter([{time}], lambda lemmasql_time: {has_whole_year})[1]"
