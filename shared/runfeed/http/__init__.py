"""The three functions that answer HTTP: start, history and stream.

`routes` lists every route. Each function's module gives its routes' handlers to `app.App`, which does all that
requests have in common. `proxy_events` makes a Lambda handler of such an app.
"""
