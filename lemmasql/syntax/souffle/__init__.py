"""Soufflé's dialect: text -> statements -> typed clauses -> the same `Program` as the native dialect gives."""
