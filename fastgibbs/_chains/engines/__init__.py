"""The engines: each runs chains on one kernel, or wraps other engines."""
