"""Carries each request's rows from vLLM's worker to its outputs, each position once."""

from typing import Any

from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler

from sluicegate.models.on_vllm.arguments import KEY


class TappedScheduler(Scheduler):  # type: ignore[misc]
    def update_from_output(self, scheduled: Any, result: Any) -> Any:
        """A request's extras hold the first position that it is owed, and its rows so far."""
        tapped: Any = getattr(result, KEY, ((), None))
        order, rows = tapped
        resumed = scheduled.scheduled_cached_reqs
        starts = dict(zip(resumed.req_ids, resumed.num_computed_tokens, strict=True))
        starts |= {new.req_id: new.num_computed_tokens for new in scheduled.scheduled_new_reqs}
        owed, end = {}, 0
        for name in order:
            size, request = scheduled.num_scheduled_tokens[name], self.requests.get(name)
            end += size
            if request and (extras := request.sampling_params.extra_args):
                owed[name] = own = extras[KEY]
                # After a gap nothing more is taken, and the reader finds its rows short.
                if 0 < (fresh := starts[name] + size - own["next"]) <= size:
                    own["next"] += fresh
                    own["rows"].append(rows[end - fresh : end].tobytes())
        outputs = super().update_from_output(scheduled, result)
        for output in (each for client in outputs.values() for each in client.outputs):
            if (own := owed.get(output.request_id)) is not None:
                output.kv_transfer_params, own["rows"] = {KEY: own["rows"]}, []
        return outputs


class TappedAsyncScheduler(TappedScheduler, AsyncScheduler):  # type: ignore[misc]
    pass
