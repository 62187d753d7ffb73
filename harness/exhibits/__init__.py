"""What stands beside a verdict on the page, drawn from a gate's details."""
