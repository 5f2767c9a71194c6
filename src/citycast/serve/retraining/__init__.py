"""Retraining on a schedule, in other processes. The rules are in docs/retraining.md."""
