"""Ways to watch or steer the decoder engine from where the brain and the mouth call it."""

from contextlib import nullcontext


class Watched:
    """Keeps the logits of every step. With `forced`, those picks are returned in place of the model's."""

    def __init__(self, engine, forced=None):
        self._engine, self._forced = engine, forced
        self.logits, self.picks, self.sequence = [], [], None

    def __getattr__(self, name):
        return getattr(self._engine, name)

    async def pick(self, sequence, noise_key):
        self.sequence, sequence.keep_logits = sequence, True
        self.picks.append(await self._engine.pick(sequence, noise_key))
        self.logits.append(sequence.logits_KV)
        return tuple(self._forced[len(self.picks) - 1]) if self._forced else self.picks[-1]


class Scripted:
    """Stands in for the engine. `choose` gets the sequence and returns its picks."""

    open = staticmethod(nullcontext)

    def __init__(self, choose):
        self._choose, self.sequence = choose, None

    async def pick(self, sequence, noise_key):
        self.sequence = sequence
        return tuple(self._choose(sequence))
