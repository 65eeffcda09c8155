"""What `readmit check` shows of how records were read. It quotes the records, so the privacy rule does not apply."""
