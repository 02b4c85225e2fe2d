"""The protocols of the AI SDK's useChat and of AG-UI's HttpAgent.

`start`, `history` and `stream` hold the handlers, each for the function of that name. The other modules are pure.
"""
