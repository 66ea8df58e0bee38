"""A small shop. Prices are whole cents."""
