include "lineage.dl".

story A change to the sales reaches both reports
expect affected
    "model.bakery.stg_sales", 1
    "model.bakery.daily_takings", 2
    "model.bakery.flour_needed", 2
    "exposure.bakery.takings_board", 3
    "exposure.bakery.mill_order", 3
expect untested
    "model.bakery.flour_needed"
expect unused_source
    "source.bakery.till.vouchers"

story A change to the recipes concerns only the mill order
set changed = "seed.bakery.recipes"
expect notify
    "bo@bakery.example", "exposure.bakery.mill_order"

story A new model is affected by its shortest way, until a test covers it
add node("model.bakery.waste", model, ["model.bakery.flour_needed", "source.bakery.till.sales"]).
expect affected("model.bakery.waste", 1), untested("model.bakery.waste")
add node("test.bakery.no_waste", test, ["model.bakery.waste"]).
expect not untested("model.bakery.waste")
