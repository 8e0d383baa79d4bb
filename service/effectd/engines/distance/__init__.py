"""Models that measure distances to stored rows: support vectors and nearest neighbours."""
