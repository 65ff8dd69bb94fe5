"""Takes passwords out of a rule file as it is read.

The text of rules goes far: into a store, scripts, proofs and errors. So a password in the address of a database is
replaced by `***` before anything else sees the text. This process alone remembers it, for the moment of connecting.
"""

from __future__ import annotations

import re

from lemmasql.syntax.constants import quote, unquote

MASK = "***"
# The patterns are left for `re` to compile when first used, since most rule files name no address.

# The names of libpq's parameters. People do not escape a password, so nothing but one of these shows where it ends.
KEY = (
    r"(?:host|hostaddr|port|dbname|database|user|passfile|service|options|replication|client_encoding|channel_binding"
    r"|target_session_attrs|load_balance_hosts|(?:ssl|gss|krb|require|keepalives|oauth_|scram_)\w*"
    r"|\w*(?:password|_timeout|application_name|_protocol_version))"
)
# A password before the host runs up to the `@` after which only a host, a path and a query are left. In
# `host:5432/db?user=me@corp`, what follows the colon is a port. The scheme may be mistyped, or missing.
LOGIN = (
    rf"(?s)^(?P<user>(?>[^/]*://|\W*postgres[\w+]*:?/+|(?=\w\w))[^:/?]*):(?!\d+(?:,[^/?@]*)?(?:/[^@?]*)?\?{KEY}=)"
    rf"(?P<password>.*?)@(?=[^@/?]*(?:/[^@?]*)?(?:\?{KEY}=.*|\?[^@]*)?$)"
)
PARAMETER = (
    r"(?is)\b(?P<key>(?:(?:ssl|pg)?password|pwd|oauth_client_secret|scram_\w+_key) *= *)"
    rf"(?P<password>(?:'(?:[^'\\]|\\.)*')?.*?)(?=[&;\s]{KEY} *=|\Z)"
)
# Every string is matched, so that a `%` in one starts no comment. A value of the rules follows a bracket or an
# operator, and stays as it is. An address follows `in` or `from`, or whatever word was typed for them.
COMMENT_OR_STRING = (
    r"(?P<comment>(?:%|#(?! *define)).*)|"
    r'(?P<keyword>(?:\b(?!not\b)\w+|(?<="))\s*(?:[%#].*\n\s*)*)?'
    r'(?P<string>"postgres[\w+]*://[^\s"@/:]*:[^\s"\\]*"[^\s.,)][^\s@]{0,200}@[^\s"]*"|'  # a quote in the password
    r'"""[\s\S]*?"{3,}|"(?!"")(?:[^"\\\n]++|\\.)*+"?|[“„”](?:[^“”"\\\n]++|\\.)*+[”“"]?|'
    r"(?<=\s)'[^'\n]*'|(?<=\s)\w+://\S+)"
)
ADDRESS = r"(?:\"{3}\s*|\W? *)(?:[\w+:.-]+://|postgres[\w+]*[:/]|\w+ *=)"
# Where no `in` or `from` says that a text is an address, only one of these forms does. Others may be a macro's value.
OUR_ADDRESS = r'\b(?:postgres[\w+]{0,20}:?/|s3://|(?:host|hostaddr|dbname) *=)[^\s"]*(?: +\w+=[^\s"]*)*'

_addresses: dict[str, str] = {}  # by their masked form


def masked(address: str) -> str:
    """
    >>> masked("postgresql://ann:p@ss/word@db:5432/shop?sslpassword=key&sslmode=require")
    'postgresql://ann:***@db:5432/shop?sslpassword=***&sslmode=require'
    """
    address = re.sub(LOGIN, rf"\g<user>:{MASK}@", address, count=1)
    return re.sub(PARAMETER, rf"\g<key>{MASK}", address)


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
        string, keyword = found["string"], found["keyword"]
        if found["comment"]:
            return re.sub(OUR_ADDRESS, lambda address: masked(address[0]), found[0])
        if string[0].isalpha():  # an address with no quotes is never a value
            return (keyword or "") + masked(string)
        if keyword is None or not re.match(ADDRESS, string):
            return found[0]
        if not re.match(r"(in|from)\b", keyword) and not re.search(OUR_ADDRESS, string):
            return found[0]
        if not re.fullmatch(r'(?s)["“„”].*["”“]', string):  # this is a syntax error, which will quote its line
            return str(keyword) + masked(string)
        address = unquote(string)
        shown = hidden(address) if remember else masked(address)
        return found[0] if shown == address else keyword + quote(shown)

    return re.sub(COMMENT_OR_STRING, replacement, rules) if _may_have_password(rules.lower()) else rules


def _may_have_password(rules: str) -> bool:
    """A link in a comment is common, and is not worth a close reading unless something else suggests a password."""
    if "password" in rules or "pwd" in rules or "postgres" in rules:
        return True
    return "://" in rules and any(sign in rules for sign in ("@", "\\u", "oauth_", "scram_"))
