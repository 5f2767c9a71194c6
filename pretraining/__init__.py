"""Making the weights that CityNet ships with. docs/model-card.md describes them."""
