"""A prompt as a list of pieces, and its rows and rotary positions. Only a `Control` can be a control token."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby, product
from typing import NamedTuple

from torch import Tensor

from mgm_omni.engine.sequence import Insert, Row, stand_in_rows
from mgm_omni.tokenizer import Tokenizer


class Control(NamedTuple):
    name: str


class Embedded(NamedTuple):
    """Encoded media."""

    embeddings_TD: Tensor
    # Frames, rows and columns, if the tokens are placed on a grid and not in a line.
    grid: tuple[int, int, int] | None = None
    # Names the content, for prefix matching.
    key: bytes = b""


Piece = str | Control | Embedded


class Part(NamedTuple):
    # A Media.Kind, or None for text.
    kind: int | None
    pieces: list[Piece]


class Turn(NamedTuple):
    role: str
    parts: list[Part]


@dataclass
class Prompt:
    rows: list[Row] = field(default_factory=list)
    positions: list[tuple[int, int, int]] = field(default_factory=list)
    inserts: list[Insert] = field(default_factory=list)

    def add(self, rows: list[Row], grid: tuple[int, int, int] | None = None) -> None:
        """Video time advances by one for each pair of frames, whatever the frame rate."""
        first = max(self.positions[-1]) + 1 if self.positions else 0
        offsets = product(*map(range, grid)) if grid else ((index,) * 3 for index in range(len(rows)))
        self.rows += rows
        self.positions += ((first + time, first + row, first + column) for time, row, column in offsets)


def assemble(pieces: Iterable[Piece], tokenizer: Tokenizer) -> Prompt:
    """Each stretch of text is tokenized as a whole, however many pieces it came in."""
    prompt = Prompt()
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        for piece in ["".join(map(str, run))] if is_text else run:
            if isinstance(piece, Embedded):
                prompt.inserts.append(Insert(len(prompt.rows), piece.embeddings_TD))
                prompt.add(stand_in_rows(piece.key, len(piece.embeddings_TD)), piece.grid)
            else:
                ids = [tokenizer.control(piece.name)] if isinstance(piece, Control) else tokenizer.encode(piece)
                prompt.add([(id_,) for id_ in ids])
    return prompt
