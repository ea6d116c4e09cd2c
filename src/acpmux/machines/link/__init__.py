"""The connection to another machine's daemon."""
