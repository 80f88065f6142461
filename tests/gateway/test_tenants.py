import pytest

from tests.support.live import serving

pytestmark = pytest.mark.anyio


async def post(live, *headers):
    body = live.body("A prompt that is long enough to fill a few blocks of the cache")
    return await live.http.post("/v1/chat/completions", json=body, headers=list(headers))


@pytest.mark.parametrize(
    ("trusted", "tenant"), [("", "default"), ("192.0.2.0/24", "default"), ("::1, 127.0.0.0/8", "a")]
)
async def test_the_tenant_header_counts_only_from_a_trusted_proxy(
    tiny_models, tmp_path, trusted, tenant
):
    async with serving(tiny_models, tmp_path, trusted_proxies=trusted) as live:
        await post(live, ("x-tenant-id", "a"), ("x-forwarded-for", "192.0.2.1"))
        assert [each["tenant"] for each in live.decisions()] == [tenant]


async def test_a_proxy_must_name_one_tenant_and_tenants_share_no_cache(tiny_models, tmp_path):
    async with serving(tiny_models, tmp_path, trusted_proxies="127.0.0.1") as live:
        for values in ([], [""], ["a", "b"], ["a, b"], ["x" * 257]):
            refused = await post(live, *(("x-tenant-id", value) for value in values))
            assert (refused.status_code, refused.json()["error"]["code"]) == (400, "invalid_tenant")
        usages = [(await post(live, ("x-tenant-id", name))).json()["usage"] for name in "ppq"]
    cached = [usage["prompt_tokens_details"]["cached_tokens"] > 0 for usage in usages]
    assert cached == [False, True, False]
