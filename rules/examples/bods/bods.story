include "bods.dl".

story Shares multiply along a chain and add up across chains
expect beneficial_owner
    "Ann Aalto", "Grain Holdings", 70
    "Bo Berg", "Grain Holdings", 30
    "Ann Aalto", "Mill Ltd", 42
    "Bo Berg", "Mill Ltd", 25.5
expect unexplained
    "Mill Ltd", 32.5

story Without the later statement, Bo stays under the threshold
retract statement(12, s12, 2026-03-01, "bo-mill", relationship, updated, null, mill, bo).
expect share(bo, mill, 20.5), not beneficial_owner("Bo Berg", "Mill Ltd", _)

story A closed record owns nothing
expect not holds(cy, _, _)
add statement(15, s15, 2026-06-01, grain, entity, closed, "Grain Holdings", null, null).
expect not beneficial_owner(_, _, _), unexplained("Mill Ltd", 92.5)
