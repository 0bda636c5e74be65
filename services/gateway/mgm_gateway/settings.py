"""The gateway's settings."""

from dataclasses import dataclass

from mgm_omni.settings import BRAIN_PORT, MOUTH_PORT, VOCODER_PORT, RedisSettings, ServiceSettings, setting

PORT = 8000


@dataclass(frozen=True, kw_only=True)
class GatewaySettings(ServiceSettings, RedisSettings):
    grpc_port: int = setting(0, "port of the public gRPC service; 0 is one above the HTTP port", minimum=0)
    brains: tuple[str, ...] = setting((f"127.0.0.1:{BRAIN_PORT}",), "addresses of the brain's replicas")
    mouths: tuple[str, ...] = setting((f"127.0.0.1:{MOUTH_PORT}",), "addresses of the mouth's replicas")
    vocoders: tuple[str, ...] = setting((f"127.0.0.1:{VOCODER_PORT}",), "addresses of the vocoder's replicas")
    api_keys: tuple[str, ...] = setting((), "keys that callers must show, each as TENANT:KEY")
    allow_anonymous: bool = setting(False, "serve without keys on an address that other machines can reach")
    allowed_origins: tuple[str, ...] = setting((), "web origins, besides the gateway's own, whose pages may call it")
    media_hosts: tuple[str, ...] = setting((), "hosts from which media URLs are fetched")
    default_voice: str = setting("en-female", "voice for a request that names none")
    waive_consent: bool = setting(False, "clone a one-off clip without the caller's word that the speaker agreed")
