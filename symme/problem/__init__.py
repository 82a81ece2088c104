"""What the user states, read and validated once."""
