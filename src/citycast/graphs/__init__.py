"""Graph builders, and the operators that networks propagate with."""
