"""From series to figures: counters, outcomes and histograms, for one EPP and for a pool."""
