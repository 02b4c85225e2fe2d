"""Models that are reached through Pydantic AI's model layer, which knows each vendor's dialect."""
