"""The seam between the web process and the processes that compute."""
