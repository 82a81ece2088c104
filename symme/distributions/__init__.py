"""The distributions that users hold."""
