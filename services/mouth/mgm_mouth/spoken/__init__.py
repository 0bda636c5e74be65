"""The spoken form of written text: markup dropped, numbers spelled out, sentence ends found."""

from mgm_mouth.spoken.form import Span, SpokenForm, normalize

__all__ = ["Span", "SpokenForm", "normalize"]
