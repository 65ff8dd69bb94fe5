"""Takes passwords out of a rule file as it is read.

The text of rules goes far: into a store, scripts, proofs and errors. So a password in the address of a database is
replaced by `***` before anything else sees the text. This process alone remembers it, for the moment of connecting.
"""

from __future__ import annotations

import re

from lemmasql.syntax.constants import quote, unquote

MASK = "***"
# People do not escape the `@` or `/` in a password, so it runs up to the `@` after which only a host, a path and a
# query are left. In `host:5432/db?user=me@corp`, what follows the colon is a port.
LOGIN = re.compile(
    r"^(?P<user>[^/]*://[^:/?]*):(?!\d+(?:,[^/?@]*)?(?:/[^@?]*)?\?\w+=)(?P<password>.*?)"
    r"@(?=[^@/?]*(?:/[^@?]*)?(?:\?\w+=.*|\?[^@]*)?$)"
)
PARAMETER = re.compile(r"(?i)(?<=[?&])(\w*password=)[^&]*|(\bpassword *= *)(?:'[^']*'|[^\s&]+)")
# Every string is matched, so that a `%` in one starts no comment. A value of the rules follows a bracket or an
# operator, and stays as it is. An address follows `in` or `from`, or whatever word was typed for them.
COMMENT_OR_STRING = re.compile(
    r"(?P<comment>(?:%|#(?! *define)).*)|"
    r'(?P<keyword>(?:\b(?!not\b)\w+|(?<="))\s*(?:[%#].*\n\s*)*)?'
    r'(?P<string>"""[\s\S]*?"{3,}|"(?!"")(?:[^"\\\n]|\\.)*"?|[“„”](?:[^“”"\\\n]|\\.)*[”“"]?|'
    r"(?<=\s)'[^'\n]*'|(?<=\s)\w+://\S+)"
)
ADDRESS = re.compile(r"(?:\"{3}\s*|\W? *)(?:[\w+:.-]+://|(?:host|hostaddr|port|dbname|user|password) *=)")

_addresses: dict[str, str] = {}  # by their masked form


def masked(address: str) -> str:
    """
    >>> masked("postgresql://ann:p@ss/word@db:5432/shop?sslpassword=key&sslmode=require")
    'postgresql://ann:***@db:5432/shop?sslpassword=***&sslmode=require'
    """
    address = LOGIN.sub(rf"\g<user>:{MASK}@", address, count=1)
    return PARAMETER.sub(lambda found: (found[1] or found[2]) + MASK, address)


def hidden(address: str) -> str:
    """Masks an address, and remembers it for `revealed`."""
    shown = masked(address)
    if shown != address:
        _addresses[shown] = address
    return shown


def revealed(address: str) -> str:
    """An address that was masked in another process stays masked."""
    return _addresses.get(address, address)


def hide_passwords(rules: str, remember: bool = True) -> str:
    """Masks the addresses of sources, and those in comments.

    >>> hide_passwords('input a from table "a" in "postgresql://ann:secret@db". url("ftp://bob:fact@host").')
    'input a from table "a" in "postgresql://ann:***@db". url("ftp://bob:fact@host").'
    """

    def replacement(found: re.Match[str]) -> str:
        if found["comment"]:
            return re.sub(r'\b(?:postgres[\w+]{0,20}|s3)://[^\s"]+', lambda address: masked(address[0]), found[0])
        if found["keyword"] is None or not ADDRESS.match(found["string"]):
            return found[0]
        string = found["string"]
        if not re.fullmatch(r'(?s)["“„”].*["”“]', string):  # this is a syntax error, which will quote its line
            return str(found["keyword"]) + masked(string)
        address = unquote(string)
        shown = hidden(address) if remember else masked(address)
        return found[0] if shown == address else found["keyword"] + quote(shown)

    return COMMENT_OR_STRING.sub(replacement, rules) if "://" in rules or "password" in rules else rules
