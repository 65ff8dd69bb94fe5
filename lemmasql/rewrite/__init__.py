"""Passes: functions from `Logic` to `Logic`. A rewritten rule keeps the origin of the rule that the user wrote.

Each pass shows a before and after by way of `preview`, and tests/test_doctests.py runs those examples.
"""
