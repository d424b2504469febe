"""Make a query's calls: under one deadline, within its budgets, and suited to the model."""
