"""The daemon: its start-up, its connections, who is calling, and the handler of each method.

Start with wiring.py, which builds everything, and dispatch.py, which answers a call.
"""
