"""What each tenant used of each pool: requests, tokens and GPU time."""
