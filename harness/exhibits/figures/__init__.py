"""Pictures of a gate's details. matplotlib is slow to import, so only the functions that draw import it."""
