"""Drawn Pydantic models: none is refused, and whatever a model may write for one validates."""

import datetime
import decimal
import enum
import ipaddress
import json
import random
from pathlib import Path
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from pydantic import Field

from edge0.errors import InvalidArgumentError
from edge0.text import OutputRules, Tool, ToolChoice, ToolChoiceMode
from edge0_client.shapes import Shape
from tests.text.babble import WORDS, babble
from tests.text.toy import Toy


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"


class Chain(pydantic.BaseModel):
    next: "Chain | None" = None


KEYS = [str, int, Level, Literal["a", "b"], pydantic.UUID4, datetime.date]
HASHABLE = [
    *KEYS,
    *(float, bool, bytes, Path, pydantic.SecretStr, decimal.Decimal, ipaddress.IPv4Address),
    *(datetime.datetime, datetime.time, pydantic.NaiveDatetime, pydantic.AwareDatetime),
    Annotated[int, Field(gt=0, le=100, multiple_of=5)],
    Annotated[float, Field(ge=0, lt=1)],
    Annotated[float, Field(ge=0, le=9, multiple_of=0.07)],
    Annotated[str, Field(min_length=2, max_length=5)],
    Annotated[str, Field(pattern=r"^[A-Z]{2}-\d+$")],
]
LEAVES = [
    *HASHABLE,
    *(Chain, Cat | Dog, Annotated[Cat | Dog, Field(discriminator="kind")]),
    *(set[str], dict[int, str], dict[Literal["a", "b"], int]),
]
toy = Toy("tagged", words=WORDS)


def draw_type(chance, depth):
    def inner():
        return draw_type(chance, depth - 1)

    containers = [
        lambda: inner() | None,
        lambda: inner() | inner(),
        lambda: list[inner()],
        lambda: Annotated[list[inner()], Field(min_length=1, max_length=2)],
        lambda: tuple[inner(), inner()],
        lambda: chance.choice([set, frozenset])[chance.choice(HASHABLE)],
        lambda: dict[chance.choice(KEYS), inner()],
        lambda: draw_model(chance, depth - 1),
    ]
    return chance.choice(containers)() if depth and chance.random() < 0.6 else chance.choice(LEAVES)


def draw_model(chance, depth):
    fields: dict[str, Any] = {
        f"field{number}": (draw_type(chance, depth), chance.choice([..., None]))
        for number in range(chance.randint(1, 3))
    }
    return pydantic.create_model(f"Model{chance.getrandbits(24)}", **fields)


def exactly(text):
    """As floats, 3.01 is no multiple of 0.07."""
    return json.loads(text, parse_float=decimal.Decimal)


def answer(schema, seed):
    return babble(toy, toy.reply(OutputRules(json_schema=json.dumps(schema))), seed).text


@pytest.mark.parametrize("seed", range(100))
def test_every_answer_for_a_drawn_model_validates(seed):
    model = draw_model(random.Random(seed), depth=2)
    model.model_validate_json(answer(Shape.of(model).schema, seed))


@pytest.mark.parametrize("kind", LEAVES, ids=lambda kind: str(kind)[-40:])
def test_each_type_works_as_an_argument(kind):
    model = pydantic.create_model("Arguments", value=(kind, ...))
    tools = [Tool("f", "", json.dumps(Shape.of(model).schema))]
    for seed in range(3):
        reply = toy.reply(tools=tools, tool_choice=ToolChoice(ToolChoiceMode.FUNCTION, "f"))
        [call] = babble(toy, reply, seed).tool_calls
        model.model_validate_json(call.arguments_json)


def test_pydantics_own_schemas_are_accepted_and_finished_answers_fit_them():
    failures = []
    for seed in range(60):
        text = json.dumps(draw_model(random.Random(seed), depth=2).model_json_schema())
        reply = toy.reply(OutputRules(json_schema=text))
        try:
            jsonschema.validate(exactly(babble(toy, reply, seed).text), exactly(text))
        except InvalidArgumentError as error:
            failures.append(error.message)
    assert all("non-unique" in message for message in failures)
    assert len(failures) < 6


class Report(pydantic.BaseModel):
    device: str | None = None
    cpu: float | None = None
    reboot: bool | None = None


@pytest.mark.real_model
def test_a_real_model_fills_fields_that_are_all_optional(connect, real_model):
    client = connect(real_model("ibm-granite/granite-3.1-1b-a400m-instruct"), context=512)
    question = "The CPU of pixel-7 is at 93 percent, and it needs a reboot."
    report = client.chat().parse(question, Report, temperature=0, max_tokens=60)
    assert report == Report(device="pixel-7", cpu=93, reboot=True)
