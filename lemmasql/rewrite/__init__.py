"""Program to Program: every rewritten rule keeps the origin of the rule that the user wrote."""
