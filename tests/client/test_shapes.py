import datetime
import json
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Annotated, Any, Literal

import jsonschema
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge0_client.shapes import Shape


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Part:
    name: str
    weight: float | None


@dataclass
class Device:
    serial: Annotated[int, "On the label"]
    state: Literal["on", "off"]
    parts: list[Part]
    labels: dict[str, bool] = field(default_factory=dict)


class Port(pydantic.BaseModel):
    number: int = pydantic.Field(gt=0)


class Host(pydantic.BaseModel):
    ports: list[Port]


@dataclass
class Tree:
    children: "list[Tree]"


parts = st.builds(Part, st.text(), st.none() | st.floats(allow_nan=False, allow_infinity=False))
devices = st.builds(
    Device,
    st.integers(),
    st.sampled_from(["on", "off"]),
    st.lists(parts, max_size=3),
    st.dictionaries(st.text(), st.booleans(), max_size=3),
)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.sampled_from(["on", "x"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["name", "weight", "x"]), inner)
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(devices)
def test_a_dataclass_fits_its_schema_and_comes_back_equal(device):
    shape = Shape.of(Device)
    jsonschema.validate(asdict(device), shape.schema)
    assert shape.loads(json.dumps(asdict(device))) == device


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.sampled_from([Part, int, float, list[int], dict[str, Any], Literal["on", 1], bool | None]),
    json_values,
)
def test_a_value_converts_exactly_when_it_fits_the_schema(annotation, value):
    shape = Shape.of(annotation)
    try:
        shape.convert(value)
        converts = True
    except ValueError:
        converts = False
    assert converts == jsonschema.Draft202012Validator(shape.schema).is_valid(value)


def test_values_become_their_python_types():
    assert Shape.of(Colour).loads('"blue"') is Colour.BLUE
    assert Shape.of(datetime.date).loads('"2024-02-29"') == datetime.date(2024, 2, 29)
    assert Shape.of(int).loads("9007199254740993") == 9007199254740993
    assert type(Shape.of(float).loads("2")) is float


def test_parameters_keep_their_order_descriptions_and_defaults():
    def move(z: Annotated[int, "Height"], *, a: bool = False): ...

    schema = Shape.of_arguments(move).schema
    assert list(schema["properties"].items()) == [
        ("z", {"type": "integer", "description": "Height"}),
        ("a", {"type": "boolean"}),
    ]
    assert schema["required"] == ["z"]


def test_a_nested_pydantic_model_keeps_its_references_and_checks():
    shape = Shape.of(list[Host])
    validator = jsonschema.Draft202012Validator(shape.schema)
    assert validator.is_valid([{"ports": [{"number": 22}]}])
    assert not validator.is_valid([{"ports": [{"number": 0}]}])
    assert shape.loads('[{"ports": [{"number": 22}]}]') == [Host(ports=[Port(number=22)])]
    with pytest.raises(ValueError, match="greater than 0"):
        shape.loads('[{"ports": [{"number": 0}]}]')


def test_two_models_may_hold_different_types_of_one_name():
    other = pydantic.create_model(
        "Other", port=(pydantic.create_model("Port", name=(str, ...)), ...)
    )
    validator = jsonschema.Draft202012Validator(Shape.of(Host | other).schema)
    assert validator.is_valid({"ports": [{"number": 22}]})
    assert validator.is_valid({"port": {"name": "ssh"}})


def test_a_misfit_names_its_place():
    with pytest.raises(ValueError, match="parts: name: expected str, not int"):
        Shape.of(Device).loads('{"serial": 1, "state": "on", "parts": [{"name": 1, "weight": 1}]}')


@pytest.mark.parametrize("annotation", [Tree, bytes, dict[int, str]])
def test_a_type_with_no_json_form_is_refused(annotation):
    with pytest.raises(TypeError, match="Pydantic"):
        Shape.of(annotation)


def test_a_parameter_without_a_type_is_refused():
    with pytest.raises(TypeError, match="device must be named and have a type"):
        Shape.of_arguments(lambda device: None)
