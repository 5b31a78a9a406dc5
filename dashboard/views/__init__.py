"""HTTP views: check access, take a snapshot, render it."""
