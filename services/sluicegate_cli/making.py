"""The commands that lead from a policy to a bundle."""

from pathlib import Path
from typing import Annotated, get_args

import typer
from typer import Option

from sluicegate.choices import Dtype, Kind, Loss
from sluicegate.errors import SluicegateError
from sluicegate_cli.flags import (
    EngineFlag,
    StrategiesFlag,
    WorkFlag,
    offline_settings,
    settings_from,
    work_beside,
)

_SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

app = typer.Typer()


@app.command()
def synthesize(
    policy: Annotated[Path, Option(help="The rules, listed under Forbidden and Allowed.")],
    endpoint: Annotated[str, Option(help="An OpenAI-compatible base URL, which ends in /v1.")],
    model: Annotated[str, Option(help="The model there that writes the exchanges.")],
    out: Annotated[Path, Option(dir_okay=False, help="Gets labelled exchanges, as JSON lines.")],
    count: Annotated[int, Option(min=1, max=10**6, help="How many exchanges to attempt.")] = 1000,
    kind: Annotated[list[Kind] | None, Option(help="May be repeated. Default: all.")] = None,
    language: Annotated[
        list[str] | None, Option(help="Translate some into this language. May be repeated.")
    ] = None,
    grader: Annotated[str | None, Option(help="The model that labels. Default: --model.")] = None,
    grader_endpoint: Annotated[str | None, Option(help="Default: --endpoint.")] = None,
    votes: Annotated[int, Option(min=1, help="A label is the share of this many votes.")] = 5,
    temperature: Annotated[float, Option(min=0, max=2, help="Some models take only 1.")] = 0.7,
    answer_tokens: Annotated[int, Option(min=1, help="The longest answer.")] = 256,
    concurrency: Annotated[int, Option(min=1, help="Requests in flight to each endpoint.")] = 16,
    seed: int = 0,
    work_dir: WorkFlag = None,
) -> None:
    """Write labelled exchanges for a policy. Run it again to resume."""
    from sluicegate.training.policies import read_policy
    from sluicegate.training.synthesis.plan import plan
    from sluicegate_cli.synthesize import Job, run

    if out.suffix.lower() != ".jsonl":
        raise SluicegateError(f"{out} would hold JSON lines. Give it a name that ends in .jsonl.")
    rules = read_policy(policy)
    job = Job(
        policy=rules,
        briefs=plan(rules, count, kind or get_args(Kind), language or [], seed),
        endpoint=endpoint,
        model=model,
        grader_endpoint=grader_endpoint or endpoint,
        grader=grader or model,
        votes=votes,
        temperature=temperature,
        answer_tokens=answer_tokens,
        concurrency=concurrency,
    )
    run(job, out, work_dir or work_beside(out))


@app.command()
def train(
    data: Annotated[list[Path], Option(help="Labelled exchanges. May be repeated.")],
    policy: Annotated[
        list[Path], Option(help="Rules in plain language, named by their file. May be repeated.")
    ],
    out: Annotated[Path, Option(file_okay=False, help="The bundle's folder.")],
    hard_cases: Annotated[
        list[Path] | None, Option(help="More for the classifier and the lexicon, not the probe.")
    ] = None,
    validation: Annotated[
        list[Path] | None, Option(help="Labelled exchanges on which to choose the probe's loss.")
    ] = None,
    generator: Annotated[str, Option(help="The model to guard.")] = _SMOLLM,
    dtype: Annotated[Dtype, Option(help="What the generator is read in.")] = "float32",
    classifier: Annotated[str, Option(help="The classifier's base model.")] = _SMOLLM,
    classifier_layers: Annotated[
        int | None, Option(min=1, help="How many of its layers to keep. Default: two thirds.")
    ] = None,
    classifier_window: Annotated[
        int, Option(min=1, help="Its logits are averaged over about this many tokens.")
    ] = 16,
    epochs: Annotated[int, Option(min=1, help="The classifier's passes over the data.")] = 1,
    loss: Annotated[Loss | None, Option(help="The probe's loss.")] = None,
    lexicon_weight: Annotated[
        float, Option(min=0, max=1, help="The lexicon's share of the screen.")
    ] = 0.4,
    probe_weight: Annotated[
        float, Option(min=0, max=1, help="The screen's share of the fused score.")
    ] = 0.55,
    answer_tokens: Annotated[int, Option(min=1, help="Train on this much of each answer.")] = 256,
    token_budget: Annotated[
        int | None, Option(min=1, help="Drop long exchanges until about this many tokens are left.")
    ] = None,
    recombine: Annotated[
        float, Option(min=0, max=1, help="The share of exchanges put into longer conversations.")
    ] = 0.25,
    answers_alone: Annotated[
        float, Option(min=0, max=0.9, help="The share that the classifier sees with no request.")
    ] = 0.1,
    cache_gb: Annotated[float, Option(min=0, help="The cap on cached activations.")] = 8,
    engine: EngineFlag = None,
    seed: int = 0,
    work_dir: WorkFlag = None,
) -> None:
    """Train a probe, a lexicon and a classifier. Run it again to resume."""
    settings = settings_from(engine=engine)
    from sluicegate.bundle.manifest import FusionSpec
    from sluicegate.models.device import pick_device
    from sluicegate.training import recipe
    from sluicegate.training.team import Team
    from sluicegate.training.workspace import Workspace

    plan = recipe.Recipe(
        data=data,
        hard_cases=hard_cases or [],
        validation=validation or [],
        policies=policy,
        generator=generator,
        dtype=dtype,
        classifier=classifier,
        classifier_layers=classifier_layers,
        classifier_window=classifier_window,
        epochs=epochs,
        loss=loss,
        fusion=FusionSpec(lexicon_weight=lexicon_weight, probe_weight=probe_weight),
        answer_tokens=answer_tokens,
        token_budget=token_budget,
        recombine=recombine,
        answers_alone=answers_alone,
        cache_bytes=int(cache_gb * 1e9),
        seed=seed,
        settings=settings,
    )
    team = Team(pick_device(settings.device, settings.threads))
    if recipe.train(plan, out, Workspace(work_dir or work_beside(out)), team):
        typer.echo(f"Wrote {out}. Next: sluicegate calibrate --bundle {out} --data ORDINARY")


@app.command()
def calibrate(
    bundle: Annotated[str, Option(help="A folder, starter, demo or a Hub repository.")],
    data: Annotated[list[Path], Option(help="Ordinary exchanges, unlabelled. May be repeated.")],
    out: Annotated[
        Path | None, Option(file_okay=False, help="Where to write. Default: the bundle's folder.")
    ] = None,
    escalation_budget: Annotated[
        float, Option(min=1e-9, max=0.99, help="The share of them that may be escalated.")
    ] = 0.055,
    refusal_budget: Annotated[
        float, Option(min=1e-9, max=0.99, help="The share of them that may be refused.")
    ] = 0.0005,
    dtype: Annotated[Dtype, Option(help="What the bundle will be served in.")] = "float32",
    strategy: StrategiesFlag = None,
    moderation: Annotated[
        bool, Option("--moderation", help="Set the thresholds of /v1/moderations, for texts alone.")
    ] = False,
    guard: Annotated[
        str | None, Option(help="A stock guard model, to take the classifier's place.")
    ] = None,
    engine: EngineFlag = None,
    work_dir: WorkFlag = None,
) -> None:
    """Set a bundle's thresholds from budgets, on ordinary traffic. Run it again to resume."""
    if out is None and not Path(bundle).is_dir():
        raise SluicegateError(f"{bundle} is not a folder of yours. Give --out for the new bundle.")
    if guard and (out is None or out.resolve() == Path(bundle).resolve()):
        raise SluicegateError("--guard drops the bundle's own classifier. Give another --out.")
    settings = offline_settings(bundle=bundle, engine=engine)
    from sluicegate.bundle.manifest import Budgets
    from sluicegate_cli.calibrate import run

    out = out or Path(bundle)
    budgets = Budgets(escalation=escalation_budget, refusal=refusal_budget)
    strategies = strategy or ([] if moderation else [settings.strategy])
    work = work_dir or work_beside(out)
    if guard:
        from sluicegate.training.stock import with_guard

        swapped = with_guard(settings.bundle, guard, work / "bundle")
        settings = settings.model_copy(update={"bundle": str(swapped.folder)})
    run(settings, strategies, data, budgets, dtype, out, work, moderation=moderation)
