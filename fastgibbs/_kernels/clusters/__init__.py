"""Moves of whole clusters of sites, one chain at a time."""
