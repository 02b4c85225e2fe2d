"""With this file here, pytest puts the app's folder on the import path, so that tests can import `agent`."""
