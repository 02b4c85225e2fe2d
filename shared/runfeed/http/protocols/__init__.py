"""What the AI SDK's useChat and AG-UI's HttpAgent send and expect, as pure functions."""
