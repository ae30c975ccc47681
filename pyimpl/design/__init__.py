"""R's formulas and expressions, from a data frame to a model matrix."""
