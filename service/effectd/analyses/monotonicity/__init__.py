"""`/v1/monotonicity`: does any row's prediction ever move the wrong way with a feature?"""
