"""Tables on disk or in memory, their columns as numbers, dates or levels, and filters on their rows."""
