"""The routes."""

import time
import uuid
from collections.abc import Sequence

from fastapi import FastAPI, Request
from starlette.responses import JSONResponse, Response

from sluicegate.chat import MAX_ID_CHARACTERS
from sluicegate.errors import RefusedError, WaitError
from sluicegate.runtime import tracing
from sluicegate.runtime.catalog import Catalog
from sluicegate.runtime.http.app import App, read_body
from sluicegate.runtime.http.errors import ApiError
from sluicegate.runtime.lifecycle import Ready
from sluicegate.runtime.settings import Settings
from sluicegate.v1.exchange_pb2 import Exchange
from sluicegate.v1.frames_pb2 import Ruling
from sluicegate_gateway import guardrail
from sluicegate_gateway.callers import Callers
from sluicegate_gateway.choices import several
from sluicegate_gateway.cooldown import Cooldowns
from sluicegate_gateway.guardrail import GuardrailReply, GuardrailRequest
from sluicegate_gateway.inquiry import rulings
from sluicegate_gateway.limits import Rates
from sluicegate_gateway.moderations import ModerationRequest, Moderations, results
from sluicegate_gateway.observe import observed
from sluicegate_gateway.request import ChatRequest
from sluicegate_gateway.response import ChatResponse

_INQUIRIES_AT_ONCE = 8


def create_app(settings: Settings, catalog: Catalog, cooldowns: Cooldowns, ready: Ready) -> FastAPI:
    app, config, started = App("Sluicegate"), settings.file, int(time.time())
    callers, rates = Callers(settings), Rates(config)

    def card(name: str) -> dict[str, object]:
        return {"id": name, "object": "model", "created": started, "owned_by": "sluicegate"}

    async def inquire(
        request: Request, tenant: str, model: str | None, name: str, exchanges: Sequence[Exchange]
    ) -> list[Ruling | None]:
        own, request_id = config.tenant(tenant), _request_id(request)
        fusion = catalog.fusion(model, own) if model else catalog.main
        for choice, exchange in enumerate(exchanges):
            exchange.id, exchange.tenant, exchange.choice = name, tenant, choice
            exchange.request_id, exchange.model = exchange.request_id or request_id, model or ""
        parent = tracing.parent_in(request.headers)
        with tracing.during(tracing.start("sluicegate.inquiry", parent=parent)):
            at_once = min(_INQUIRIES_AT_ONCE, own.streams or settings.tenant_streams)
            return await rulings(fusion, exchanges, at_once)

    @app.post("/v1/chat/completions", openapi_extra=app.takes(ChatRequest))
    async def chat(request: Request) -> Response:
        """OpenAI's chat completion, whole or as server-sent events."""
        tenant = callers.tenant_of(request)
        rates.spend(tenant)
        body = await read_body(request, ChatRequest, settings)
        fusion, exchange = catalog.fusion(body.model, config.tenant(tenant)), body.to_exchange()
        cooldowns.require_free(tenant, exchange.account)
        exchange.id, exchange.tenant = f"chatcmpl-{uuid.uuid4().hex}", tenant
        exchange.request_id = _request_id(request)
        releases = observed(several(fusion, body.n or 1), exchange, request.headers)
        return ChatResponse(body, exchange.id, releases, settings.client_timeout)

    @app.post("/v1/moderations", openapi_extra=app.takes(ModerationRequest))
    async def moderations(request: Request) -> Moderations:
        """OpenAI's moderations, with a category for each policy."""
        tenant, name = callers.tenant_of(request), f"modr-{uuid.uuid4().hex}"
        rates.spend(tenant)
        body = await read_body(request, ModerationRequest, settings)
        found = await inquire(request, tenant, body.served_model, name, body.exchanges())
        return Moderations(id=name, model=body.model or "sluicegate", results=results(found))

    @app.post(
        guardrail.PATH, openapi_extra=app.takes(GuardrailRequest), response_model_exclude_none=True
    )
    async def litellm(request: Request) -> GuardrailReply:
        """LiteLLM's generic guardrail API."""
        tenant = callers.tenant_of(request)
        rates.spend(tenant)
        body = await read_body(request, GuardrailRequest, settings)
        try:
            cooldowns.require_free(tenant, body.account)
        except WaitError as error:
            # LiteLLM can be set to let a call pass when its guardrail gives an error.
            return GuardrailReply(action="BLOCKED", blocked_reason=str(error))
        name = f"guard-{uuid.uuid4().hex}"
        return guardrail.reply(await inquire(request, tenant, None, name, body.exchanges()))

    @app.get("/v1/models")
    async def models(request: Request) -> Response:
        """The models that the caller may use."""
        names = await catalog.names(config.tenant(callers.tenant_of(request)))
        return JSONResponse({"object": "list", "data": [card(name) for name in names]})

    @app.get("/v1/models/{name:path}")
    async def model(request: Request, name: str) -> Response:
        if name not in await catalog.names(config.tenant(callers.tenant_of(request))):
            raise RefusedError(
                f"The model {name!r} is not served here.", "model_not_found", "model"
            )
        return JSONResponse(card(name))

    @app.get("/healthz")
    async def alive() -> Response:
        return JSONResponse({"status": "alive"})

    @app.get("/readyz")
    async def readiness() -> Response:
        if await ready():
            return JSONResponse({"status": "ready"})
        return ApiError(503, "A stage is failing or making no progress.", "not_ready").response()

    return app


def _request_id(request: Request) -> str:
    if len(given := request.headers.get("x-request-id", "")) > MAX_ID_CHARACTERS:
        raise RefusedError(
            f"X-Request-Id is longer than {MAX_ID_CHARACTERS} characters.", "invalid_value"
        )
    return given
