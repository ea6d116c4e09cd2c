"""Calls that another machine has to answer: choosing that machine, and passing the call on."""
