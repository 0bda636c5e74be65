"""The spoken form of written text: markup dropped, numbers spelled out, sentence ends found."""

from mgm_mouth.spoken.form import Span, SpokenForm, is_sayable, normalize

__all__ = ["Span", "SpokenForm", "is_sayable", "normalize"]
