"""From `Logic` to a `Procedure`: the steps that compute it, as immutable data with no SQL in it."""
