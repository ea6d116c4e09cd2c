"""Making a machine with Kubernetes or SkyPilot."""
