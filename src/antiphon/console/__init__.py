"""Showing a run: what the web page and `antiphon show` are told, and the page's own files."""
