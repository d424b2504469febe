"""Put the routes together, and run them."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException as RoutingError
from weaviate.exceptions import WeaviateBaseError

from ..config import Config
from ..errors import ConfigError, InputError, RerankError, describe
from ..reranker import Reranker
from .cohere import cohere_routes
from .editors import editor_routes
from .gate import Gate, is_loopback

_STATIC = Path(__file__).with_name("static")


def create_app(
    reranker: Reranker,
    *,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
    search: Callable[..., Any] | None = None,
    api_key: str | None = None,
) -> FastAPI:
    """`search` is the method of a wrapped, sync collection that the editors' page runs."""
    app = FastAPI(title="weaviate-llm-rerank", openapi_url=None)
    app.add_middleware(Gate, api_key=api_key)
    app.include_router(cohere_routes(reranker, presets or {}))
    app.include_router(editor_routes(search, presets or {}))
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (RerankError, WeaviateBaseError, RequestValidationError, RoutingError):
        app.add_exception_handler(kind, _as_message)

    @app.get("/")
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/ready")
    async def ready() -> dict[str, str]:
        if not reranker.is_ready:
            raise HTTPException(503, "the model keeps failing, so queries fall back")
        return {"status": "ok"}

    return app


async def _as_message(request: Request, error: Exception) -> JSONResponse:
    """Cohere's clients and Weaviate read `message`, and Voyage's read `detail`."""
    if isinstance(error, RoutingError):
        status, message = error.status_code, error.detail
    elif isinstance(error, RequestValidationError):
        status, message = 400, describe(error)  # type: ignore[arg-type]
    else:
        status, message = 400 if isinstance(error, ConfigError | InputError) else 502, str(error)
    return JSONResponse({"message": message, "detail": message}, status)


def serve(config: Config, host: str, port: int, api_key: str | None) -> None:
    if not api_key and not is_loopback(host):
        raise ConfigError(f"to listen on {host}, set an API key in RERANK_SERVER_API_KEY")
    with ExitStack() as stack:
        reranker, search = stack.enter_context(config.reranker()), None
        if config.weaviate.collection:
            collection = stack.enter_context(config.weaviate.open_collection())
            search = getattr(reranker.wrap(collection).query, config.weaviate.search)
        app = create_app(reranker, presets=config.presets, search=search, api_key=api_key)
        uvicorn.run(app, host=host, port=port, access_log=False)
