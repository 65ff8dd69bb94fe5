include "investigation.dl".

story Reading reaches further than writing
expect exposed
    credentials
    object_b
    page_table
expect corruptible
    object_b
expect reaches(attacker, page_table, Steps)
    2

story A cycle of pointers does not keep itself exposed
retract points_to(object_a, object_b, true).
expect not exposed(_)
add points_to(log_buffer, timer, true).
expect corruptible
    key_ring
