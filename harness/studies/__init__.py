"""A study turns a profile into episodes, and gathers from them the evidence that gates ask for."""
