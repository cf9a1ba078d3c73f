"""From the files that a study names to a frozen snapshot of them."""
