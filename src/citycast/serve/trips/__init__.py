"""Live trips, counted into the store's readings. The rules are in docs/live-trips.md."""
