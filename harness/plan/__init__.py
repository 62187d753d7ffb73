"""What a run would cost and what it could detect, found without loading any weights."""
