"""The gateway's Prometheus metrics."""

import time
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from mgm_gateway.replicas import Pool
from mgm_omni.speech import pcm_seconds
from mgm_protos.v1.gateway_pb2 import Event


class Metrics(Collector):
    def __init__(self, pools: Iterable[Pool[Any]]) -> None:
        self._pools = pools
        self.registry = registry = CollectorRegistry()
        self._streams = Counter("mgm_streams", "Streams that ended", ["kind", "outcome"], registry=registry)
        self._first_audio = Histogram(
            "mgm_first_audio_seconds", "Wait for the first audio", ["kind"], registry=registry
        )
        self._audio = Counter("mgm_audio_seconds", "Speech made", registry=registry)
        self._warnings = Counter("mgm_speech_warnings", "Warnings about speech", registry=registry)
        registry.register(self)

    async def observed(self, kind: str, events: AsyncGenerator[Event, None]) -> AsyncGenerator[Event, None]:
        started_s, heard, outcome = time.monotonic(), False, "abandoned"
        try:
            async with aclosing(events):
                async for event in events:
                    if (pcm := event.audio.pcm) and not heard:
                        heard = True
                        self._first_audio.labels(kind).observe(time.monotonic() - started_s)
                    self._audio.inc(pcm_seconds(pcm))
                    self._warnings.inc(bool(event.warning))
                    yield event
            outcome = "done"
        except Exception:
            outcome = "failed"
            raise
        finally:
            self._streams.labels(kind, outcome).inc()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """As each replica last described itself."""
        labels = ["role", "address"]
        up = GaugeMetricFamily("mgm_replica_up", "Whether the replica answers", labels=labels)
        active = GaugeMetricFamily("mgm_replica_requests", "Requests in progress", labels=labels)
        kv = GaugeMetricFamily("mgm_replica_kv_use_ratio", "Share of the KV cache that requests hold", labels=labels)
        for pool in self._pools:
            for replica in pool.replicas:
                names, info = [pool.role, replica.address], replica.info
                up.add_metric(names, info is not None)
                if info is not None:
                    active.add_metric(names, info.active)
                    if info.kv_pages:
                        kv.add_metric(names, info.kv_pages_used / info.kv_pages)
        yield from (up, active, kv)
