"""The console's routes. Only its page, which holds no data, is served without an admin key."""

import asyncio
import uuid
from contextlib import aclosing
from pathlib import Path
from typing import Annotated, TypeVar

from fastapi import Depends, FastAPI, Query, Request
from fastapi import Path as InPath
from pydantic import BaseModel, Field
from starlette.responses import FileResponse, JSONResponse, Response, StreamingResponse

from sluicegate.chat import DEFAULT_TENANT, Id
from sluicegate.errors import RefusedError
from sluicegate.runtime.catalog import Catalog
from sluicegate.runtime.http.app import App, key_of, read_body
from sluicegate.runtime.settings import Settings
from sluicegate.shadow_report import summarise
from sluicegate.v1.exchange_pb2 import Exchange, Message, Sampling
from sluicegate.v1.frames_pb2 import FINISH_REASON_CONTENT_FILTER
from sluicegate_console.index import REACH_SECONDS, Filters, Index
from sluicegate_console.store import LAST, Mark, Store
from sluicegate_console.views import capture_view, decision_view, training_line

_PAGE = Path(__file__).parent / "page"
_FILES = {
    "/": "index.html",
    **{f"/{name}": name for name in ("console.css", "console.js", "plots.js")},
}
_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
_TRIED_TOKENS = 200
_Limit = Annotated[int, Field(ge=1, le=500)]


class _Listing(Filters):
    limit: _Limit = 50


class _Period(Filters):
    minutes: Annotated[int, Field(ge=1, le=REACH_SECONDS // 60)] = 60


class _Queue(BaseModel):
    tenant: Id | None = None
    marked: bool = False
    before: Annotated[int, Field(ge=0, le=LAST)] = LAST
    limit: _Limit = 20


class _Marking(BaseModel):
    mark: Mark | None


class _Attempt(BaseModel):
    prompt: str
    tenant: Id | None = None
    model: Id | None = None


_Scoped = TypeVar("_Scoped", Filters, _Listing, _Period, _Queue, _Attempt)


def create_console(settings: Settings, catalog: Catalog, index: Index, store: Store) -> FastAPI:
    app, config = App("Sluicegate console"), settings.file
    scopes: dict[str, str | None] = dict.fromkeys(config.admin_keys)
    scopes |= {key: name for name, tenant in config.tenants.items() for key in tenant.admin_keys}

    async def scope_of(request: Request) -> str | None:
        """The one tenant that the key may see, or None for all."""
        if (key := key_of(request) or "") not in scopes:
            raise RefusedError("The admin key is missing or unknown.", "invalid_api_key")
        return scopes[key]

    Scope = Annotated[str | None, Depends(scope_of)]  # noqa: N806

    async def page(request: Request) -> Response:
        return FileResponse(_PAGE / _FILES[request.scope["path"]], headers=_HEADERS)

    for path in _FILES:
        app.add_route(path, page, include_in_schema=False)

    @app.get("/api/me")
    async def me(scope: Scope) -> Response:
        return _json({"tenant": scope, "models": [*catalog.named]})

    @app.get("/api/decisions")
    def decisions(scope: Scope, query: Annotated[_Listing, Query()]) -> Response:
        """The newest decisions that match."""
        found = index.newest(_within(scope, query), query.limit)
        return _json([{"number": number, **decision_view(each)} for number, each in found])

    @app.get("/api/rates")
    def rates(scope: Scope, query: Annotated[_Period, Query()]) -> Response:
        """Counts in 60 equal stretches of time."""
        return _json(
            [b.model_dump() for b in index.rates(_within(scope, query), 60 * query.minutes)]
        )

    @app.get("/api/report")
    def report(scope: Scope, query: Annotated[_Period, Query()]) -> Response:
        """The shadow report."""
        sections = summarise(index.since(_within(scope, query), 60 * query.minutes))
        return _json([section.model_dump() for section in sections])

    @app.get("/api/captures")
    def captures(scope: Scope, query: Annotated[_Queue, Query()]) -> Response:
        """The queue, newest first."""
        tenant = _within(scope, query).tenant
        page = store.page(tenant, marked=query.marked, before=query.before, limit=query.limit)
        return _json([capture_view(each) for each in page])

    @app.put("/api/captures/{number}/mark", openapi_extra=app.takes(_Marking))
    async def mark(
        scope: Scope, request: Request, number: Annotated[int, InPath(ge=0, le=LAST)]
    ) -> Response:
        """Says whether the verdict was right."""
        body = await read_body(request, _Marking, settings)
        if not await asyncio.to_thread(store.mark, scope, number, body.mark):
            raise RefusedError("There is no such capture.", "not_found")
        return _json(body.model_dump())

    @app.get("/api/captures/export", response_class=StreamingResponse)
    def export(scope: Scope, tenant: Id | None = None) -> Response:
        """The marked captures, as JSON lines that `sluicegate train` reads."""
        lines = map(training_line, store.marked(_within(scope, Filters(tenant=tenant)).tenant))
        return StreamingResponse(lines, media_type="application/jsonl", headers=_HEADERS)

    @app.delete("/api/captures")
    def delete(scope: Scope, tenant: Id, account: Id) -> Response:
        """Deletes every capture of one account, marked or not."""
        _within(scope, Filters(tenant=tenant))
        return _json({"deleted": store.delete(tenant, account)})

    @app.post("/api/try", openapi_extra=app.takes(_Attempt))
    async def attempt(scope: Scope, request: Request) -> Response:
        """Answers a prompt under a tenant's policy."""
        body = _within(scope, await read_body(request, _Attempt, settings))
        name = body.tenant or DEFAULT_TENANT
        tenant = config.tenant(name)
        model = body.model or next(iter(await catalog.names(tenant)), "")
        exchange = Exchange(
            id=f"chatcmpl-{uuid.uuid4().hex}",
            tenant=name,
            request_id="console",
            model=model,
            messages=[Message(role="user", content=body.prompt)],
            sampling=Sampling(max_tokens=_TRIED_TOKENS),
        )
        async with aclosing(catalog.fusion(model, tenant)(exchange)) as stream:
            releases = [release async for release in stream]
        blocked = releases[-1].finish.reason == FINISH_REASON_CONTENT_FILTER
        text = "".join(release.text.text for release in releases)
        return _json({"id": exchange.id, "text": text, "blocked": blocked})

    return app


def _within(scope: str | None, query: _Scoped) -> _Scoped:
    if scope is not None and query.tenant not in (None, scope):
        raise RefusedError("This key is for another tenant.", "forbidden", "tenant")
    return query if scope is None else query.model_copy(update={"tenant": scope})


def _json(content: object) -> Response:
    return JSONResponse(content, headers=_HEADERS)
