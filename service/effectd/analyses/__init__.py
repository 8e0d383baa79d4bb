"""The analyses, a folder each: `plan` runs in the web process, `worker` in a worker, and `views` anywhere."""
