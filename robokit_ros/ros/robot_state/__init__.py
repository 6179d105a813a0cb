"""Where the joints and frames are."""
