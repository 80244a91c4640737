"""The tests, written once against the problem protocol, and their results."""
