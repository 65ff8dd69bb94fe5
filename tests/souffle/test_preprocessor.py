"""Macros and conditions give what mcpp, Soufflé's preprocessor, gives. Each expected value is mcpp's output."""

import re

import pytest

from lemmasql.errors import Document
from lemmasql.syntax.files import DISK
from lemmasql.syntax.parsers import Problems
from lemmasql.syntax.souffle.preprocessor import preprocess

EXPANSIONS = {
    "#define b1 7\n0b1 0b1u b1": "0b1 0b1u 7",
    "#define u 3\n#define e5 2\n1e5 1.5u 1.u 1e+u 1+u": "1e5 1.5u 1.u 1e+u 1+ 3",
    '#define x 1\n?x éx xé "x"': '? 1 é 1 1 é "x"',
    "// c \\\na\nb": "b",
    "// c \\ \na\nb": "a b",
    "/* c *\\\n/ a": "a",
    "/\\\n/ a\nb": "b",
    "#def\\\nine AB 1\nA\\\nB": "1",
    "#define A 1 // c \\\n+2\nA": "1",
    '"a\\\nb" 1\\\n2 :\\\n-': '"ab" 12 :-',
    "#define A x ## y\nA": "xy",
    "#define F(a) a\nF(1)2 F(:)- F(/)/": "1 2 : - / /",
    "#define F(a, b) a.b ?b a ## b\nF(i, r)": "i.r ?r ir",
    "#define S(a) #a\n#define T(a) S(a)\n#define N 3\nT(N+N) T(N a) S(N)": '"3+3" "3 a" "N"',
    "#define F(a, b) b a\nx\nF(1,\n2\n)\ny\nF\n\n(3, 4)": "x 2 1 y 4 3",
    "#define F(a) [a]\n#define G F\nG\n(1)": "[1]",
    "a\n#define a 1\na\n#undef a\na": "a 1 a",
}
TRUE = """
    -7 % 2 == -1; 7 % -2 == 1; -7 / 2 == -3; 9007199254740993 / 1 == 9007199254740993; 0xffffffffffffffff > 0;
    18446744073709551615 > 0; -1 > 0u; (0u == 0) - 2 < 0; !0u - 2 < 0; -1 >> 1 == -1; -1 << 1u < 0; (1 ? -1 : 0u) > 0;
    1ull == 1LL; 010 == 8; '\\n' == 10; !(0 && 1 / 0); 1 ? 2 : 1 / 0; 2 + 3 * 4 == 14; 8 - 2 - 1 == 5; ~0 == -1;
    1 | 2 == 0; UNKNOWN == 0; defined RAM_DOMAIN_SIZE && !defined(UNKNOWN)
"""


def preprocessed(text):
    problems = Problems()
    result = preprocess(Document("test", text), None, (), (), DISK, problems)
    return " ".join(result.document.text.split()), problems.found


@pytest.mark.parametrize(("text", "expected"), EXPANSIONS.items())
def test_expansion(text, expected):
    assert preprocessed(text) == (expected, [])


@pytest.mark.parametrize("condition", re.split(r";\s+", TRUE.strip()))
def test_condition(condition):
    assert preprocessed(f"#if {condition}\nyes\n#endif\n#if !({condition})\nno\n#endif") == ("yes", [])


@pytest.mark.parametrize("condition", ["1 / 0", "9223372036854775807 + 1", "08", "1.5", "f(1)", "1, 0", "(1", "1 +"])
def test_a_condition_with_no_value_is_an_error(condition):
    [problem] = preprocessed(f"\n#if {condition}\n#endif")[1]
    assert (problem.span.line, problem.code) == (2, "macro")


def test_each_word_keeps_its_place_whether_or_not_its_line_is_expanded():
    text = "one two\n#define M(x) made(x)\nthree \\\nfour\nfive M(6) seven\n/* a\nb */ eight.\n"
    result = preprocess(Document("test", text), None, (), (), DISK, Problems())
    found = {word[0]: result.span(*word.span()).text for word in re.finditer(r"\w{3,}", result.document.text)}
    assert found == {word: word for word in ["one", "two", "three", "four", "five", "seven", "eight"]} | {"made": "M"}
