include "ownership.dl".

story Alder and Birch hold each other, so Ann's 60% of Alder is worth 60 / (1 - 0.4 * 0.5)
expect effective
    ann, alder, 75
    bo, alder, 25
    ann, birch, 37.5
    bo, birch, 62.5
    ann, cedar, 22.5
    bo, cedar, 7.5
    cy, cedar, 70
expect beneficial_owner(Owner, cedar)
    cy

story Without the cross-holding, Bo has nothing of Alder
retract holds(birch, alder, 40).
expect effective(Owner, alder, Percent)
    ann, 60

story A ring that nobody else holds has no owners
add holds(elm, fir, 100). holds(fir, elm, 100).
expect not effective(_, elm, _)

story A ring that leaks too slowly for the tolerance is refused
add holds(elm, fir, 100). holds(fir, elm, 99). holds(di, elm, 1).
refused too_few_steps
