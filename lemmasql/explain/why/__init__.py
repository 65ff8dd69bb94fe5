"""Proofs. Nothing is recorded for each derivation: a proof is found afterwards, from the top down, in the tables.

To prove a row, the goal, bind the head of each rule to its values and join the body against the tables. Any solution is
a derivation, and the rows that its atoms read are its premises. Those are the next goals, until only base facts remain.

On cyclic data that alone could go round for ever. So every recursive row has a level, and has a derivation whose
recursive premises all have lower levels. The search accepts only such derivations, and so it ends. Take

    reach(Y) :- start(Y).                start(a).
    reach(Y) :- reach(X), edge(X, Y).    edge(a, b). edge(b, c). edge(c, b).

where reach(a), reach(b) and reach(c) have the levels 0, 1 and 2. The goal reach(b) has two solutions, X = a and X = c.
The second would rest on reach(c), which rests on reach(b) itself. Its level is not below 1, so X = a is taken. That
leaves edge(a, b), a base fact, and reach(a), which the first rule derives from start(a).

A row with an aggregate has all the solutions of its group as premises, except that a recursive `min` or `max` needs
only the one that gave its value. A negation has no premise: the join has checked that no such row exists.

derivations.py writes the join, search.py runs it for all the goals of a relation at once, and citations.py finds the
sources of base facts. assembly.py then builds the proof, leaving out hidden relations so that it has the user's rules.
"""
