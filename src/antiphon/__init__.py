"""OpenAI's multi-agent Responses API, self-hosted, for any model."""
