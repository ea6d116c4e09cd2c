"""The handler of each method in the method table, in one module for each topic."""
