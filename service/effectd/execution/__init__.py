"""Runs requests: the cache lookup, jobs, single flight, the scheduler, the pools, and the worker's own loop."""
