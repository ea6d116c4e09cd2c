"""Reading and changing git repositories. `runner.py` runs git itself."""
