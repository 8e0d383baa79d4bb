"""`/v1/summary`: features ranked by influence. It has no worker, as it is made of the PDPs of `/v1/effects`."""
