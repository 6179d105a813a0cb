"""Where a solve starts."""
