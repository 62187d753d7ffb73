"""The monitors that a profile can name: the paper's, and known answers to check the gates against."""
