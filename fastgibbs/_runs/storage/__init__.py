"""Our own archives and stores."""
