"""Voice Live's wire format, which is also the core's own."""

from typing import Any

import msgspec

from antiphon.voice.items import Item
from antiphon.voice.settings import Options, Settings

Fields = dict[str, Any]


class Dialect:
    """Translates between a protocol and the core. This one has next to nothing to translate."""

    announces_before_transcribing = False
    """Whether a spoken item is announced when it is committed, or only once its words are known."""

    def defaults(self) -> Settings:
        return Settings()

    def session_patch(self, session: Fields) -> Fields:
        """Raises `ApiError`."""
        return {
            name: value
            for name, value in session.items()
            if name not in ("id", "object", "expires_at", "agent")
        }

    def response_patch(self, response: Fields) -> Fields:
        """Raises `ApiError`."""
        patch = dict(response)
        if "max_output_tokens" in patch:
            patch["max_response_output_tokens"] = patch.pop("max_output_tokens")
        if "conversation" in patch:
            patch["commit"] = patch.pop("conversation") != "none"
        return patch

    def session(self, settings: Settings) -> Fields:
        shown = settings.shown()
        del shown["speed"]
        return shown

    def response(self, options: Options) -> Fields:
        return {
            "modalities": options.modalities,
            "voice": options.voice,
            "output_audio_format": options.output_audio_format,
            "temperature": options.temperature,
        }

    def shows(self, item: Item) -> bool:
        return True

    def item(self, item: Item) -> Fields:
        return {"object": "realtime.item", "type": item.type, **msgspec.to_builtins(item)}

    def event(self, event: Fields) -> Fields | None:
        """The event as it is sent, if it is."""
        return None if event["type"] == "conversation.item.done" else event
