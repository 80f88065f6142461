"""Every Prometheus metric. No label holds a caller's text or a tenant: those are unbounded."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

DECISIONS = Counter(
    "sluicegate_decisions",
    "Decisions, by the policy that blocked where one did.",
    ["source", "verdict", "policy"],
)
ESCALATIONS = Counter("sluicegate_escalations", "Exchanges that went to review.", ["source"])
OVERLOADS = Counter("sluicegate_overloads", "Exchanges turned away for lack of room.")
AUDITS_DROPPED = Counter("sluicegate_audits_dropped", "Audits and trials that had no room.")
CAPTURES_DROPPED = Counter("sluicegate_captures_dropped", "Captures that reached no console.")
COOLDOWNS = Counter("sluicegate_cooldowns", "Requests turned away from a paused account.")
DEAD_LETTERS = Counter("sluicegate_dead_letters", "Records that could not be judged.", ["topic"])
HOLD = Histogram(
    "sluicegate_hold_seconds",
    "How long the oldest token of each release was held, in escalated answers.",
    buckets=_SECONDS,
)
FIRST_TEXT = Histogram(
    "sluicegate_first_text_seconds", "From a request to its first text.", buckets=_SECONDS
)
STREAMS = Gauge("sluicegate_streams", "Exchanges that fusion has admitted and not finished.")
OPEN_CALLS = Gauge("sluicegate_open_calls", "gRPC calls that this replica is serving.")
REVIEW_QUEUE = Gauge("sluicegate_review_queue_depth", "Reviews that are waiting or running.")
OUTBOX_AGE = Gauge(
    "sluicegate_outbox_age_seconds", "The age of the oldest decision that Kafka does not have."
)
BUDGET = Gauge(
    "sluicegate_budget", "The share of ordinary traffic that the default policy may cost.", ["kind"]
)
FORCED = Gauge("sluicegate_forced_policies", "Policies that an on-call engineer has overridden.")
CONSUMER_LAG = Gauge(
    "sluicegate_consumer_lag",
    "Records in this replica's partitions that it has not finished.",
    ["topic"],
)

# An alert on a rate cannot see a series that does not exist until its first event.
ESCALATIONS.labels("live")
for _verdict in ("allow", "error"):
    DECISIONS.labels("live", _verdict, "")
