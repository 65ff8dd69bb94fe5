include "sbom.dl".

story 1.9.0 comes before 1.10.0, and a release candidate before its release
expect finding
    "DEMO-1", "old-inkpad", [kiosk, menu, "old-inkpad"]
    "DEMO-2", slip, [kiosk, slip]
expect unchecked
    firmware

story The last affected version is affected, and the next is not
add part(last, null, inkpad, "2.0.3", "pkg:npm/inkpad@2.0.3").
add part(next, null, inkpad, "2.0.4", "pkg:npm/inkpad@2.0.4").
expect finding("DEMO-1", last, []), not finding(_, next, _)

story A version outside the ranges can still be listed
add part(early, null, "till-slip", "0.9", "pkg:pypi/till-slip@0.9").
expect vulnerable("DEMO-2", early)

story A new direct dependency shortens the chain
add needs(kiosk, ["old-inkpad"]).
expect finding("DEMO-1", "old-inkpad", [kiosk, "old-inkpad"])
