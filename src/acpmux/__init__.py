"""tmux for coding agents. The public Python API is `acpmux.client`."""

__version__ = "0.2.0"
