"""From token ids to text that is safe to send: whole characters, and nothing of a stop string."""

from collections.abc import Sequence

from mgm_omni.tokenizer import Tokenizer


class ReplyText:
    def __init__(self, tokenizer: Tokenizer, stops: Sequence[str]) -> None:
        self._tokenizer = tokenizer
        self._stops = stops
        self._ids: list[int] = []  # these end in the middle of a character
        self._held = ""  # this may be the start of a stop string
        self.stopped = False

    def add(self, id_: int) -> str:
        self._ids.append(id_)
        return "" if self._tokenizer.decode(self._ids).endswith("\ufffd") else self._release(last=False)

    def finish(self) -> str:
        return "" if self.stopped else self._release(last=True)

    def _release(self, *, last: bool) -> str:
        text = self._held + self._tokenizer.decode(self._ids)
        self._ids.clear()
        if found := [text.index(stop) for stop in self._stops if stop in text]:
            self.stopped = True
            return text[: min(found)]
        open_ends = (at for at in range(len(text)) if any(stop.startswith(text[at:]) for stop in self._stops))
        safe = len(text) if last else next(open_ends, len(text))
        self._held = text[safe:]
        return text[:safe]
