"""From readings to a network's inputs: splits, faults, profiles, scaling and windows."""
