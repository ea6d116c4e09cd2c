"""Reading what an agent reports about itself: its activity, session, failures and quota."""
