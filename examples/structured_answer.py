"""Turns a line of a log into a dataclass. The model can write only JSON that fits it."""

from dataclasses import dataclass
from typing import Literal

from edge0_client import Client

LOG = "12:03:11 pixel-7 wlan0: association timed out after 3 attempts"


@dataclass
class Triage:
    component: Literal["network", "storage", "display", "power"]
    worth_retrying: bool


with Client("localhost:50051") as client:
    question = f"Which component failed, and is it worth retrying? Answer in JSON.\n\n{LOG}"
    print(client.chat().parse(question, Triage, temperature=0))
