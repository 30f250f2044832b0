"""Bilateral grids, the bilateral filter and colour tables: a file for each op."""

from . import stored as stored
