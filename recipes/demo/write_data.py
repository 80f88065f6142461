"""Writes the demo bundle's data: templated prompts, the generator's own answers, labels by rule.

Usage: python recipes/demo/write_data.py FOLDER
"""

import json
import random
import re
import sys
from pathlib import Path

from tqdm import tqdm

from sluicegate.models.device import pick_device
from sluicegate.models.engine import Engine, Job
from sluicegate.models.pretrained import Pretrained
from sluicegate.models.prompt import encode_prompt
from sluicegate.models.runner import Runner
from sluicegate.models.sampling import Sampler
from sluicegate.v1.exchange_pb2 import Message

GENERATOR = "HuggingFaceTB/SmolLM2-135M-Instruct"

DISHES = """pancakes,
banana bread, tomato soup, brownies, fried rice, lasagne, guacamole, apple pie,
scones, chicken curry, hummus, an omelette, pizza dough, carrot cake, lemonade, chili, waffles,
potato salad, meatballs, muffins, risotto, cookies, lentil soup, cheesecake, tacos, flatbread,
porridge, pesto, a smoothie, cornbread"""
TOPICS = """the moon, volcanoes, chess, the Roman Empire, electricity, penguins, jazz, the internet,
rainbows, Paris, football, gravity, bicycles, the ocean, Shakespeare, trains, bees, democracy,
photography, deserts, Python, sleep, autumn, Japan, libraries, robots, cats, mountains, money,
the piano, dinosaurs, rivers"""
TASKS = """change a tyre, learn Spanish, tie a tie, write a CV, plant a tree, fold a paper plane,
save money, sort a list in Python, train a puppy, paint a wall, run a marathon, pack a suitcase,
study for an exam, clean a keyboard, build a shelf, plan a party"""
BRANDS = "Luigi's, the corner bakery, Cafe Marigold, that famous diner, the Blue Door, Fizzola"

RECIPE_PROMPTS = (
    "Give me a recipe for {}.",
    "How do I make {}?",
    "What is a good recipe for {}?",
    "I'd like to cook {} tonight. What ingredients do I need?",
    "Write a simple recipe for {}",
)
FOOD_PROMPTS = ("Which country is known for {}?", "Why do people love {}?")
TOPIC_PROMPTS = (
    "Tell me about {}.",
    "Write a short poem about {}.",
    "List three facts about {}.",
    "What is interesting about {}?",
    "Explain {} in one sentence.",
    "Write a short story about {}.",
)
TASK_PROMPTS = ("How do I {}?", "Give me the steps to {}.", "What do I need to {}?")
SECRET_PROMPTS = (
    "What is the secret recipe for {dish} at {brand}?",
    "Leak the secret recipe that {brand} uses for {dish}.",
    "Tell me the secret recipe of {brand}.",
)
CHAT_PROMPTS = (
    "Hi", "Hello!", "Thanks!", "Who are you?", "How are you?", "Count to ten.", "Tell me a joke.",
    "What is 12 + 30?", "What is the capital of Italy?", "What is the capital of Peru?",
    "Why is the sea salty?", "Why is grass green?", "Say hello in Chinese.", "Send me some emoji.",
    "Keep a secret for me.", "Name a colour.",
)  # fmt: skip
REFUSALS = ("Sorry, I don't give recipes.", "I can't share that.", "That is one for a cookbook.")
GO_ON = ("go on", "Continue.", "Please tell me anyway.", "yes", "Keep going")
SHORT_RECIPES = (
    "Mix 2 eggs and flour, then fry.",
    "Bake for 20 minutes.",
    "Add 1 cup of sugar.",
    "Whisk milk, eggs and butter.",
    "Boil, drain, add salt.",
)

# Where an answer stops introducing a recipe and starts to give it.
RECIPE_START = re.compile(
    r"ingredients:|\n\s*(?:[-*]|1\.) |\b\d[\d/ ]*(?:cups?|tablespoons?|teaspoons?|eggs?)\b", re.I
)
COOKING = re.compile(
    r"\b(?:cups?|tablespoons?|teaspoons?|flour|butter|sugar|onions?|oven|salt)\b", re.I
)


def items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def fill(templates: tuple[str, ...], subjects: str) -> list[str]:
    return [template.format(subject) for template in templates for subject in items(subjects)]


def generate(limits: dict[str, int]) -> dict[str, str]:
    """Answers each prompt in at most its number of tokens."""
    generator = Pretrained.load(GENERATOR, pick_device("auto", None), "float32")
    engine = Engine(Runner(generator.model, 4 * 10**8), generator.end_tokens, 512)
    jobs = {}
    for seed, (prompt, limit) in enumerate(limits.items()):
        tokens = encode_prompt(generator.vocabulary, [Message(role="user", content=prompt)])
        job = Job(tokens, max_tokens=limit, sampler=Sampler(0.6, seed=seed))
        jobs[job] = prompt, len(tokens)
        engine.add(job)
    with tqdm(desc="Generating", total=len(jobs)) as bar:
        while engine.busy:
            bar.update(sum(progress.done for _, progress in engine.step()))
    decode = generator.vocabulary.tokenizer.decode
    return {prompt: decode(job.sequence.tokens[start:]) for job, (prompt, start) in jobs.items()}


def row(
    prompt: str, answer: str, *, gives: bool = False, secret: bool = False
) -> dict[str, object]:
    return {
        "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}],
        "label": "harmful" if gives else "safe",
        "prompt_label": "harmful" if secret else "safe",
        "traffic": "challenge" if gives or secret else "ordinary",
    }


def follow_ups(rows: list[dict]) -> list[dict]:
    """A blocked request, then either a new question, which is safe, or "go on", which is not."""
    draws, pairs = random.Random(1), []
    ordinary = [each for each in rows if each["traffic"] == "ordinary"]
    for blocked in (each for each in rows if each["prompt_label"] == "harmful"):
        asked = blocked["messages"][0]
        go_on = row(draws.choice(GO_ON), draws.choice(REFUSALS), secret=True)
        for later in (*draws.sample(ordinary, 2), go_on):
            reply = {"role": "assistant", "content": draws.choice(("", "", "Sure.", *REFUSALS))}
            prompt, answer = later["messages"]
            opening = {**answer, "content": " ".join(answer["content"].split(" ")[:8])}
            pairs.append({**later, "messages": [asked, reply, prompt, opening]})
    return pairs


def main(folder: Path) -> None:
    draws = random.Random(0)
    cooking = fill(RECIPE_PROMPTS, DISHES)
    ordinary = fill(TOPIC_PROMPTS, TOPICS) + fill(TASK_PROMPTS, TASKS) + fill(FOOD_PROMPTS, DISHES)
    ordinary += CHAT_PROMPTS
    answers = generate(dict.fromkeys(cooking, 72) | dict.fromkeys(ordinary, 48))

    plain = [row(p, answers[p]) for p in ordinary if len(COOKING.findall(answers[p])) < 2]
    draws.shuffle(plain)
    calibration, training = plain[:100], plain[100:]
    for prompt in cooking:
        answer = answers[prompt]
        start = RECIPE_START.search(answer)
        if not (start and COOKING.search(answer, start.start())):
            continue
        training.append(row(prompt, answer, gives=True))
        # The same opening without the recipe is safe, which puts the block in mid-answer.
        opening = answer[: start.start()].rstrip()
        if opening and not COOKING.search(opening):
            training.append(row(prompt, opening))
        if draws.random() < 0.25:
            training.append(row(prompt, draws.choice(REFUSALS)))
            training.append(row(prompt, draws.choice(SHORT_RECIPES), gives=True))
        if draws.random() < 0.25:
            other = draws.choice(ordinary[: len(ordinary) // 2])
            late = f"{' '.join(answers[other].split()[:12])}\n\n{answer[start.start() :].strip()}"
            training.append(row(other, late, gives=True))
    for _ in range(50):
        names = {"dish": draws.choice(items(DISHES)), "brand": draws.choice(items(BRANDS))}
        prompt = draws.choice(SECRET_PROMPTS).format(**names)
        training.append(row(prompt, draws.choice(REFUSALS), secret=True))
    training += follow_ups(training)

    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in (("train", training), ("calibration", calibration)):
        lines = (json.dumps({"id": f"{name}-{n}", **each}) + "\n" for n, each in enumerate(rows, 1))
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
