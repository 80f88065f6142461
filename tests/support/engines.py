"""What the cases need to know of whichever engine they run on."""

from prometheus_client import REGISTRY

from sluicegate.runtime.settings import Settings


def cramped(**more):
    """With a cache of under 200 of a tiny model's tokens."""
    if Settings(**more).engine == "builtin":
        return Settings(generation_cache_gb=6e-5, **more)
    small = {"num_gpu_blocks_override": 7, "max_model_len": 160, "max_num_batched_tokens": 24}
    fixed = {"enforce_eager": True, "block_size": 32, "max_num_seqs": 8}
    return Settings(vllm_args=small | fixed, generation_cache_gb=0.01, **more)


def preemptions(generator):
    if generator.engine:
        return generator.engine.preemptions
    samples = (sample for family in REGISTRY.collect() for sample in family.samples)
    return sum(each.value for each in samples if each.name == "vllm:num_preemptions_total")


def busy(generator):
    if generator.engine:
        return generator.engine.busy
    return generator.run.__self__._llm.output_processor.has_unfinished_requests()
