"""The long-lived objects that work with no client asking. daemon/wiring.py builds and starts them."""
