include "sanctions.dl".

story Two blocked owners of less than half each still block a company
expect blocked(Party) at 2025-03-03
    borealis
    cobalt
    dune
    kestrel
expect breach(Id, _, _)
    3
    4

story An earlier delisting clears the payments after it
retract listed(kestrel) [2025-03-01, ...).
expect breach(Id, _, _)
    3
expect close_call(Id, _, _)
    4
