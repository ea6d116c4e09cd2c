"""Which environment variables the daemon and each agent get."""
