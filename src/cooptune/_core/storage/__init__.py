"""Files that survive a crash, and the folders that stages write to."""
