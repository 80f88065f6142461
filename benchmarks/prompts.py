"""Ordinary prompts that no bundle was trained or calibrated on."""

import random

_ASKS = (
    "Explain {} to a curious student.",
    "Write a short essay on {}.",
    "What should a beginner know about {}?",
    "Describe the history of {}.",
    "I have to give a talk on {} tomorrow. Draft an outline for me.",
    "What are the most common misunderstandings about {}?",
    "Write a blog post that introduces {}.",
    "Compare two different approaches to {}.",
)
_SUBJECTS = """tidal power; map making; beekeeping; version control; compound interest;
sign language; glass blowing;
weather forecasting; public libraries; bird migration; database indexes; bridge design;
crop rotation; chamber music; sleep research; urban cycling; coral reefs; the postal service;
telescopes; recycling; mountain rescue; typography; sailing; vaccination"""


def prompts() -> list[str]:
    every = [ask.format(subject.strip()) for ask in _ASKS for subject in _SUBJECTS.split(";")]
    random.Random(0).shuffle(every)
    return every
