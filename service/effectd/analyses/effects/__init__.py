"""`/v1/effects`: PDP, ICE, ALE and slopes, with their heterogeneity."""
