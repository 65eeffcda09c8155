"""Workers, progress and safe writing."""
