"""`/v1/checks`: does the registered model, bound to this table, give the source model's scores?"""
