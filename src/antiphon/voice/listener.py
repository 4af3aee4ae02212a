"""The caller's audio: buffering it, finding turns in it, and having them transcribed."""

import asyncio
import time
from array import array
from contextlib import suppress

import numpy as np

from antiphon.speech import RATE, Heard, vad
from antiphon.speech.audio import Intake
from antiphon.speech.base import Samples
from antiphon.voice.conversation import Entry
from antiphon.voice.floor import Floor, Wish
from antiphon.voice.items import Item, Part, new_id
from antiphon.voice.line import Line
from antiphon.voice.settings import TurnDetection
from antiphon.voice.turns import FRAME_MS, Detector, Edge, is_filler, is_unfinished
from antiphon.wire.errors import ApiError

_PER_MS = RATE // 1000
_LONGEST_BUFFER_MS = 360_000
_MOST_TRANSCRIBING = 8
_LONGEST_FILLER_MS = 1000
_LONG_TURN_MS = 10_000
_INLINE_BYTES = 16_384
"""Audio up to this size takes about a millisecond, less than handing it to a thread is worth."""


class Listener:
    """Transcription and the reply begin early in a pause, and are dropped if speech resumes."""

    def __init__(self, line: Line, floor: Floor) -> None:
        self._line = line
        self._floor = floor
        self._form = line.settings.input_format, line.settings.input_channels
        self._intake = Intake(*self._form)
        self._vad: vad.Vad | None = None
        self._detector = Detector(0)
        self._buffer = array("f")
        self._buffer_at = 0
        """The number of the buffer's first sample."""
        self._turn: str | None = None
        """The item id of a turn that the client has been told of."""
        self._draft: asyncio.Task[Heard] | None = None
        self._transcribing: list[asyncio.Task[None]] = []
        self._began = time.monotonic()
        self._live = True
        """Whether audio has come no faster than it is spoken."""
        self._busy_at = 0

    @property
    def _now_ms(self) -> int:
        return (self._buffer_at + len(self._buffer)) // _PER_MS

    async def append(self, data: bytes) -> None:
        """Raises `ApiError`."""
        settings = self._line.settings
        if self._form != (form := (settings.input_format, settings.input_channels)):
            self._form, self._intake = form, Intake(*form)
        detection = settings.turn_detection
        if len(self._buffer) // _PER_MS + len(data) // form[0].bytes_per_ms // form[1] > _LONGEST_BUFFER_MS:
            message = f"The audio buffer holds {_LONGEST_BUFFER_MS // 1000} s at most. Commit or clear it."
            raise ApiError(message, param="audio", code="input_audio_buffer_full")
        if detection is None:
            self._vad = None
        elif self._vad is None:
            self._abandon()
            self._vad, self._detector = vad.Vad(), Detector(self._now_ms)
        samples, chances = (
            self._read(data) if len(data) <= _INLINE_BYTES else await asyncio.to_thread(self._read, data)
        )
        self._buffer.frombytes(samples.tobytes())
        self._live = self._live and self._now_ms < (time.monotonic() - self._began) * 1020 + 1000
        if detection:
            for chance in chances:
                await self._step(chance, detection)
            self._between_pieces(detection)

    def _read(self, data: bytes) -> tuple[Samples, list[float]]:
        samples = self._intake.feed(data)
        return samples, self._vad.feed(samples) if self._vad else []

    async def _step(self, chance: float, detection: TurnDetection) -> None:
        detector = self._detector
        edge = detector.step(chance, detection)
        if edge is Edge.RESUME:
            self._drop_draft()
        elif edge is Edge.END:
            await self._end(detection)
        if detector.start is not None and self._turn is None:
            # Over a reply, a short sound must prove to be more than a filler before it interrupts.
            doubtful = detection.remove_filler_words and self._floor.is_audible
            if not doubtful or detector.voiced_until - detector.start > _LONGEST_FILLER_MS:
                self._announce(detection)

    def _between_pieces(self, detection: TurnDetection) -> None:
        """What is done only for the newest audio, since a large piece has already told how its pauses end."""
        detector = self._detector
        if detector.start is None:
            self._cut(detector.now - detection.prefix_padding_ms - detection.speech_duration_ms - FRAME_MS)
            self._check_idle(detection)
        # Each pause in a long turn would cost a long transcription, so those must last longer.
        elif detector.silence_ms >= (FRAME_MS if detector.now - detector.start < _LONG_TURN_MS else 256):
            self._transcribe_turn(detection)

    def _check_idle(self, detection: TurnDetection) -> None:
        now = self._detector.now
        if not (detection.idle_timeout_ms and self._floor.is_idle):
            self._busy_at = now
        elif now - self._busy_at >= detection.idle_timeout_ms:
            fields = {"item_id": new_id("item"), "audio_start_ms": self._busy_at, "audio_end_ms": now}
            self._line.emit("input_audio_buffer.timeout_triggered", **fields)
            self._floor.wish(Wish())

    def _opening_ms(self, detection: TurnDetection) -> int:
        return max((self._detector.start or 0) - detection.prefix_padding_ms, self._buffer_at // _PER_MS)

    def _announce(self, detection: TurnDetection) -> None:
        self._turn = new_id("item")
        self._floor.caller_turns += 1
        self._line.emit(
            "input_audio_buffer.speech_started",
            item_id=self._turn,
            audio_start_ms=self._opening_ms(detection),
        )
        self._floor.barge_in(live=self._live)

    def _transcribe_turn(self, detection: TurnDetection) -> asyncio.Task[Heard]:
        def drafted(task: asyncio.Task[Heard]) -> None:
            if task.cancelled() or task.exception() or task is not self._draft:
                return
            heard = task.result()
            if self._turn is None and not is_filler(heard.text, during_reply=True):
                self._announce(detection)
            if self._turn and self._is_answered(heard, detection):
                self._line.language = heard.language
                self._floor.guess(heard.text)

        if self._draft is None:
            start = max(0, self._opening_ms(detection) * _PER_MS - self._buffer_at)
            audio = np.array(self._buffer[start : self._detector.now * _PER_MS - self._buffer_at], np.float32)
            self._draft = asyncio.create_task(self._transcribe(audio))
            self._draft.add_done_callback(drafted)
        return self._draft

    def _is_answered(self, heard: Heard, detection: TurnDetection) -> bool:
        hesitates = detection.remove_filler_words and is_filler(heard.text, during_reply=False)
        return detection.create_response and any(map(str.isalnum, heard.text)) and not hesitates

    async def _transcribe(self, audio: Samples) -> Heard:
        settings = self._line.settings
        hint = settings.input_audio_transcription.hint if settings.input_audio_transcription else None
        return await (await self._line.speech.transcriber()).transcribe(audio, settings.language, hint)

    async def _end(self, detection: TurnDetection) -> None:
        detector, draft = self._detector, self._transcribe_turn(detection)
        if self._turn is None or (detection.patience_ms and not detector.extra_ms and detector.silence_ms):
            words = ""
            with suppress(ApiError):  # It is reported once the turn is committed.
                words = (await asyncio.shield(draft)).text
            if self._turn is None:
                if not draft.exception() and is_filler(words, during_reply=True):
                    self._abandon()
                    return
                self._announce(detection)
            if detection.patience_ms and is_unfinished(words):
                detector.extra_ms = detection.patience_ms
                return
        self._line.emit("input_audio_buffer.speech_stopped", item_id=self._turn, audio_end_ms=detector.now)
        await self._commit(draft, detector.now, detection)

    async def commit(self) -> None:
        """The client ends the turn. Raises `ApiError`."""
        self._buffer.frombytes(self._intake.feed(b"", last=True).tobytes())
        if not self._buffer:
            raise ApiError("The audio buffer is empty.", code="input_audio_buffer_commit_empty")
        self._drop_draft()
        if self._turn is None:
            self._floor.caller_turns += 1
        audio = np.array(self._buffer, np.float32)
        self._vad = None
        await self._commit(asyncio.create_task(self._transcribe_if_speech(audio)), self._now_ms + 1, None)

    async def hear(self, data: bytes) -> str:
        """The words in a whole recording. Raises `ApiError`."""
        intake = Intake(self._line.settings.input_format)
        return (await self._transcribe_if_speech(await asyncio.to_thread(intake.feed, data, last=True))).text

    async def _transcribe_if_speech(self, audio: Samples) -> Heard:
        """Transcribers invent words for silence and noise."""
        chances = await asyncio.to_thread(vad.Vad().feed, audio)
        return await self._transcribe(audio) if sum(chance >= 0.5 for chance in chances) >= 2 else Heard("")

    async def _commit(
        self, words: asyncio.Task[Heard], until_ms: int, detection: TurnDetection | None
    ) -> None:
        line = self._line
        entry = Entry(
            Item(
                id=self._turn or new_id("item"),
                role="user",
                status="completed",
                content=[Part("input_audio")],
            )
        )
        seconds = self._cut(until_ms) / RATE
        self._turn = self._draft = None
        self._detector.reset()
        line.conversation.add(entry)
        line.emit(
            "input_audio_buffer.committed", item_id=entry.item.id, previous_item_id=line.previous_id(entry)
        )
        if line.dialect.announces_before_transcribing:
            line.show("conversation.item.created", entry)
        self._transcribing = [task for task in self._transcribing if not task.done()]
        self._transcribing.append(
            line.spawn(self._finish(entry, words, seconds, detection, self._transcribing[-1:]))
        )
        if len(self._transcribing) > _MOST_TRANSCRIBING:  # Read no more from a client that is this far ahead.
            await asyncio.wait(self._transcribing[:1])

    async def _finish(
        self,
        entry: Entry,
        words: asyncio.Task[Heard],
        seconds: float,
        detection: TurnDetection | None,
        before: list[asyncio.Task[None]],
    ) -> None:
        line, place = self._line, {"item_id": entry.item.id, "content_index": 0}
        try:
            heard = await words
            if before:
                await asyncio.wait(before)
            entry.item.content = [Part("input_audio", transcript=heard.text)]
            line.language = heard.language if heard.text else line.language
            line.emit(
                "conversation.item.input_audio_transcription.completed",
                **place,
                transcript=heard.text,
                language=heard.language,
                usage={"type": "duration", "seconds": seconds},
            )
            if detection and self._is_answered(heard, detection):
                self._floor.wish(Wish())
        except ApiError as error:
            line.emit("conversation.item.input_audio_transcription.failed", **place, error=error.body())
        finally:
            line.show(
                "conversation.item.done"
                if line.dialect.announces_before_transcribing
                else "conversation.item.created",
                entry,
            )
            self._floor.caller_turns -= 1
            self._floor.advance()

    def clear(self) -> None:
        self._abandon()
        self._cut(self._now_ms + 1)
        self._vad = None

    def _abandon(self) -> None:
        self._drop_draft()
        self._detector.reset()
        if self._turn:
            self._turn = None
            self._floor.caller_turns -= 1
            self._floor.advance()

    def _drop_draft(self) -> None:
        if self._draft:
            self._draft.cancel()
            self._draft = None
            self._floor.guess(None)

    def _cut(self, until_ms: int) -> int:
        """Forget the audio before a time, and return how many samples that was."""
        count = min(len(self._buffer), max(0, until_ms * _PER_MS - self._buffer_at))
        del self._buffer[:count]
        self._buffer_at += count
        return count
