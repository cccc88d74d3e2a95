"""What a server does with edits: taking them, expiring shapes and compacting."""
