"""Sessions as users see and change them: prompts, history, feeds and deletion."""
