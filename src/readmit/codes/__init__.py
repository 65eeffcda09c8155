"""Medical codes: their systems, titles and published lists."""
