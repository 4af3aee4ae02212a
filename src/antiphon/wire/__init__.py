"""The Responses API as typed values: requests, items, events and errors."""
