"""What code does to the model's order: rules, the guard and the cut. Pure."""
