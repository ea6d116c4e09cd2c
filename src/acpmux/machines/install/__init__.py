"""Putting this build of acpmux on another machine."""
