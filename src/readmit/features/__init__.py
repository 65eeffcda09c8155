"""What is known of each index at the end of its discharge day."""
