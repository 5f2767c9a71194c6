"""Fetching readings or trips from the sources that the operator names. The rules are in docs/polling.md."""
