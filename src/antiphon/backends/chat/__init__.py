"""The Chat Completions API, as OpenAI, vLLM, Ollama, llama.cpp and many others serve it."""

from antiphon.backends.chat.model import ChatModel

__all__ = ["ChatModel"]
