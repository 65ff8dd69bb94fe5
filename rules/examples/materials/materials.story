include "materials.dl".

story The sample data
expect product(Product), cost(Product, Total), ready_in(Product, Days)
    bicycle, 86.59, 14
    trailer, 108.77, 14
expect takes(bicycle, Part, Quantity)
    bolt, 8
    rim, 2
    spoke, 64
    tube, 3

story Two subassemblies of four bolts at 10 cost 80
given
    bought(bolt, 10, 1).
    made_of(frame, side, 2).
    made_of(side, bolt, 4).
expect cost
    bolt, 10
    side, 40
    frame, 80
add made_of(frame, bolt, 8).
expect cost(frame, 160)
retract made_of(frame, side, 2).
expect cost(frame, 80), takes(frame, bolt, 8)

story Every part is bought or made
retract bought(rim, 14.90, 12).
refused unsourced
expect cost(wheel, 26.26)
