"""`lemmasql lsp`, as a client of the protocol sees it."""

import sys

import pytest
from click.testing import CliRunner
from lsp_client import Editor
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from lemmasql.cli import lemmasql

# The main file, the file that it includes, and a statement that is being typed.
PROGRAMS = {
    "lemmasql": (
        'include "roads é.dl".\nfar(B) :- road(_, B).\n',
        "% Leads <b>from</b> [a](b).\ninput road(start: text, end: text).\n",
        "near(X) :- road(",
    ),
    "souffle": (
        '#include "roads é.dl"\nfar(b) :- road(_, b).\n',
        "// Leads <b>from</b> [a](b).\n.decl road(start: symbol, end: symbol)\n.decl far(b: symbol)\n",
        "far(x) :- road(",
    ),
}


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workspace")
    editor = Editor(folder)
    yield editor, folder
    assert editor.quit() == 0


@pytest.fixture
def editor(session):
    yield (editor := session[0])
    for uri in list(editor.versions):
        editor.close(uri)
    assert not [message for message in editor.shown if message.startswith("Error in server")]


@pytest.fixture
def folder(session, tmp_path):
    (own := session[1] / tmp_path.name).mkdir()
    return own


@pytest.fixture(params=PROGRAMS)
def program(request, editor, folder):
    """Opens the main file with its unfinished statement. Gives the addresses of both files, and the texts."""
    main, part, unfinished = PROGRAMS[request.param]
    (folder / "main.dl").write_text(main, encoding="utf-8")
    (folder / "roads é.dl").write_text(part, encoding="utf-8")
    editor.type(uri := (folder / "main.dl").as_uri(), main + unfinished)
    return uri, (folder / "roads é.dl").as_uri(), main, part


def at(range):
    assert range.start.line == range.end.line
    return range.start.line, range.start.character, range.end.character


def test_diagnostics_follow_the_keys_across_includes(editor, program):
    main, part, text, declarations = program
    [error] = editor.diagnostics(main)
    assert (error.code, error.range.start.line, error.severity) == ("syntax", 2, types.DiagnosticSeverity.Error)
    for length in range(len(text) + 1):
        editor.type(main, text[:length])
    assert editor.diagnostics(main) == []
    editor.type(part, declarations.replace("start: text, ", "").replace("start: symbol, ", ""))
    [error] = editor.diagnostics(main)
    assert (error.code, at(error.range)) == ("arity", (1, 10, 20)) and "\nhelp: " in error.message
    editor.close(part)
    assert editor.diagnostics(main) == []


def test_errors_in_a_file_that_is_not_open_come_and_go(editor, folder):
    (part := folder / "part.dl").write_text("a(X).")
    editor.type(main := (folder / "main.dl").as_uri(), 'include "part.dl".')
    assert "unsafe" in [error.code for error in editor.diagnostics(part.as_uri())]
    part.write_text("a(1).")
    event = types.FileEvent(part.as_uri(), types.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    assert editor.diagnostics(part.as_uri()) == editor.diagnostics(main) == []


def test_hover(editor, program):
    hover = editor.ask(types.TEXT_DOCUMENT_HOVER, program[0], 1, 12)
    text = hover.contents.value.replace("symbol", "text")
    assert text == "```lemmasql\nroad(start: text, end: text)\n```\n\n" + r"Leads \<b\>from\</b\> \[a\](b)."
    assert at(hover.range) == (1, 10, 14)
    assert editor.ask(types.TEXT_DOCUMENT_HOVER, program[0], 1, 8) is None
    assert editor.ask(types.TEXT_DOCUMENT_HOVER, program[0], 99, 99) is None


def test_definition_references_and_outline(editor, program):
    main, part, *_ = program
    [place] = editor.ask(types.TEXT_DOCUMENT_DEFINITION, main, 1, 12)
    assert (place.uri, at(place.range)) == (part, (1, 6, 10))
    [place] = editor.ask(types.TEXT_DOCUMENT_IMPLEMENTATION, main, 1, 0)[:1]
    assert (place.uri, at(place.range)) == (main, (1, 0, 3))
    for declarations, expected in [(False, [(main, 1), (main, 2)]), (True, [(main, 1), (main, 2), (part, 1)])]:
        places = editor.ask(types.TEXT_DOCUMENT_REFERENCES, part, 1, 7, context=types.ReferenceContext(declarations))
        assert [(place.uri, place.range.start.line) for place in places] == expected
    road, *_ = editor.ask(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, part)
    assert (road.name, [column.name for column in road.children]) == ("road", ["start", "end"])
    assert at(road.range)[:2] == (1, 0) and at(road.selection_range) == (1, 6, 10)


def test_components_without_end_have_an_outline(editor, folder):
    editor.type(uri := (folder / "deep.dl").as_uri(), "".join(f".comp C{number} {{" for number in range(600)))
    assert [section.name for section in editor.ask(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, uri)] == ["C0"]


def test_rename(editor, program):
    main, part, *_ = program
    assert at(editor.ask(types.TEXT_DOCUMENT_PREPARE_RENAME, main, 1, 12)) == (1, 10, 14)
    changes = editor.ask(types.TEXT_DOCUMENT_RENAME, main, 1, 12, new_name="street").changes
    assert {uri: [(edit.range.start.line, edit.new_text) for edit in own] for uri, own in changes.items()} == {
        main: [(1, "street"), (2, "street")],
        part: [(1, "street")],
    }
    with pytest.raises(JsonRpcException, match="the name `far` is taken: choose another"):
        editor.ask(types.TEXT_DOCUMENT_RENAME, main, 1, 12, new_name="far")


def test_completion_and_signature(editor, program):
    main, *_ = program
    relations = {item.label: item for item in editor.ask(types.TEXT_DOCUMENT_COMPLETION, main, 1, 12)}
    assert at(relations["road"].text_edit.range) == (1, 10, 12) and relations["road"].detail.startswith("road(start: ")
    inside = {item.label: item.text_edit.new_text for item in editor.ask(types.TEXT_DOCUMENT_COMPLETION, main, 2, 99)}
    assert inside.get("start") == "start: " if "upper" in inside else "strlen" in inside
    help = editor.ask(types.TEXT_DOCUMENT_SIGNATURE_HELP, main, 1, 18)
    assert help.signatures[0].parameters[help.active_parameter].label.startswith("end: ")


def test_quick_fix(editor, program):
    main, _, text, _ = program
    editor.type(main, text.replace("road(", "raod("))
    [error] = editor.diagnostics(main)
    context = types.CodeActionContext([error])
    [action] = editor.ask(types.TEXT_DOCUMENT_CODE_ACTION, main, range=error.range, context=context)
    [edit] = action.edit.changes[main]
    assert (action.kind, at(edit.range), edit.new_text) == ("quickfix", (1, 10, 14), "road")


@pytest.mark.parametrize(
    ("encoding", "codec", "unit"),
    [
        ("utf-16", "utf-16-le", 2),
        pytest.param("utf-8", "utf-8", 1, marks=pytest.mark.slow),
        pytest.param("utf-32", "utf-32-le", 4, marks=pytest.mark.slow),
    ],
)
def test_positions_are_in_the_units_that_the_client_asks_for(tmp_path, encoding, codec, unit):
    before = 'input a(x: text) from table "t" in "postgresql://ann:long-secret@db". größe("😀\u2028é\f"). b(X) :- '
    column, length = (len(text.encode(codec)) // unit for text in (before, "größe"))
    editor = Editor(tmp_path, encoding=encoding)
    editor.type(uri := "untitled:Untitled-1", f"% 😀\r\n\r{before}größe(X), grösse(X).\r\n")
    [error] = editor.diagnostics(uri)
    assert at(error.range)[:2] == (2, column + length + len("(X), "))
    assert at(editor.ask(types.TEXT_DOCUMENT_HOVER, uri, 2, column).range) == (2, column, column + length)
    assert editor.ask(types.TEXT_DOCUMENT_HOVER, uri, 2, column - 1) is None
    assert [place.uri for place in editor.ask(types.TEXT_DOCUMENT_DEFINITION, uri, 2, column + length)] == [uri]
    editor.type(uri := (tmp_path / "with a mark é.dl").as_uri(), "\ufeffa(1). b(X) :- c(X).")
    [error], mark = editor.diagnostics(uri), len("\ufeff".encode(codec)) // unit
    assert at(error.range) == (0, mark + 14, mark + 18)
    assert at(editor.ask(types.TEXT_DOCUMENT_PREPARE_RENAME, uri, 0, mark + 6)) == (0, mark + 6, mark + 7)
    assert editor.quit() == 0


@pytest.mark.slow
def test_a_workspace_behind_a_link_is_answered_in_the_clients_own_paths(tmp_path):
    (tmp_path / "real").mkdir()
    (link := tmp_path / "link").symlink_to("real")
    (link / "part.dl").write_text("n(1).")
    editor = Editor(link)
    editor.type(main := (link / "main.dl").as_uri(), 'include "part.dl".\nb(X) :- n(X).')
    changes = editor.ask(types.TEXT_DOCUMENT_RENAME, main, 1, 8, new_name="m").changes
    assert set(changes) == {main, (link / "part.dl").as_uri()}
    editor.type(twin := (tmp_path / "real/main.dl").as_uri(), "")
    editor.close(twin)
    assert set(editor.ask(types.TEXT_DOCUMENT_RENAME, main, 1, 8, new_name="m").changes) == set(changes)
    assert editor.quit() == 0


@pytest.mark.slow
def test_options_reach_the_parser_and_no_functor_file_is_run(tmp_path):
    (tmp_path / "functors.py").write_text("open('ran', 'w')")
    editor = Editor(tmp_path, "-M", "BIG=5000000000", "--word-size", "64", "--stdio")
    editor.type(uri := (tmp_path / "a.dl").as_uri(), ".functor f(x: number): number\n.decl a(x: number)\na(@f(BIG)).")
    assert editor.diagnostics(uri) == []
    assert editor.quit() == 0
    assert [path.name for path in tmp_path.iterdir()] == ["functors.py"]


def test_without_its_extra_the_command_names_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "lemmasql.server.lsp.server", raising=False)
    monkeypatch.setitem(sys.modules, "pygls.lsp.server", None)
    result = CliRunner().invoke(lemmasql, ["lsp"])
    assert result.exit_code == 1 and "pip install 'lemmasql[lsp]'" in result.output
