"""The Lark grammars of both dialects."""
