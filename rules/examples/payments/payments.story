include "payments.dl".

story The sample data
expect blocked
    borealis
    cobalt
    dune
expect exposure
    acme, 2, 240.00
    fjord, 1, 500.25
    "shell-7", 1, 9.99
expect top(Payer, 1)
    fjord
set threshold = 30
expect exposure(acme, Payments, Total)
    3, 270.50

story Two minority stakes block a company together
expect not blocked(ember)
add owns(cobalt, ember, 30).
expect held(ember, 50), blocked(ember), not tainted(ember)
expect flagged(Id, fjord, _)
    5
    6
retract owns(cobalt, dune, 55).
expect blocked
    borealis
    cobalt
expect not flagged(6, _, _)

story Companies that own each other do not keep each other blocked
given
    owns(borealis, east, 50).
    owns(east, west, 60).
    owns(west, east, 50).
expect blocked(east), blocked(west)
retract owns(borealis, east, 50).
expect blocked
    borealis

story No company owns itself
add owns(acme, acme, 10).
refused self_owned
expect not owns(acme, acme, _)
