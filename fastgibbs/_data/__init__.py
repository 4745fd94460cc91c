"""Users' tables, and the readers of their files."""
