"""The separate process that does folder work, so that hashing and git cost the daemon no time or memory."""
