"""The HTTP application, with its endpoints for operators."""

from typing import Any

import prometheus_client
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from mgm_gateway.access import Access
from mgm_gateway.gateway import Gateway
from mgm_gateway.http import chat, speech, transcriptions, voices
from mgm_gateway.http.boundary import Boundary, error_response
from mgm_gateway.http.requests import gateway_of
from mgm_gateway.settings import GatewaySettings

router = APIRouter()


def make_app(settings: GatewaySettings, gateway: Gateway, access: Access) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.settings, app.state.gateway = settings, gateway
    for routes in (router, chat.router, speech.router, transcriptions.router, voices.router):
        app.include_router(routes)
    app.exception_handler(HTTPException)(lambda _, error: error_response(error.detail, error.status_code))
    app.add_middleware(Boundary, access)
    if settings.allowed_origins:
        app.add_middleware(CORSMiddleware, settings.allowed_origins, allow_methods=["*"], allow_headers=["*"])
    return app


@router.get("/healthz")
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def readiness(request: Request) -> Response:
    up = {pool.role: bool(pool.up()) for pool in gateway_of(request).pools if pool.replicas}
    return JSONResponse(up, 200 if all(up.values()) else 503)


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    text = prometheus_client.generate_latest(gateway_of(request).metrics.registry)
    return Response(text, media_type=prometheus_client.CONTENT_TYPE_LATEST)


@router.get("/v1/models")
async def models(request: Request) -> dict[str, Any]:
    names = dict.fromkeys(name for pool in gateway_of(request).pools for name in pool.models())
    return {
        "object": "list",
        "data": [{"id": n, "object": "model", "created": 0, "owned_by": "mgm-omni"} for n in names],
    }
