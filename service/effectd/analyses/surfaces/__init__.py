"""`/v1/surfaces`: the joint effect of two features."""
