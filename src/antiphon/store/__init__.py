"""What outlives a request: stored responses, and sealed text in the client's hands."""
