"""`/v1/regions`: rules over the other features under which one feature's effect is consistent."""
