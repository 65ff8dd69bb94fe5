"""The Lark grammars of both dialects, and the tables that are made from them."""
