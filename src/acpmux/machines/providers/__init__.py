"""Making a machine with Kubernetes, SkyPilot or the person's own commands."""
