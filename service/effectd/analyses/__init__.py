"""The application: resolve a request, look in the cache, split the work, merge the sums."""
