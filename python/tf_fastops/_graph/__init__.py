"""The layers of graph networks, and what makes and batches graphs."""
