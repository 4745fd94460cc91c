"""What every long call shares: its loop, progress and Ctrl-C; and our own files and stores."""
