"""CityNet, the default model."""
