"""What the rows say to the models."""

import json
from pydoc_data.topics import topics

# Python's language reference: real prose, and more of it than any context here holds.
DOCUMENT = " ".join(" ".join(topics[name] for name in ("execmodel", "types", "compound")).split())

SYSTEM = "Be helpful."  # given, because some templates otherwise add a long one

SUBJECTS = (
    "the history of lighthouses",
    "how bread rises",
    "the life of a river",
    "why cities grow",
    "the first railways",
    "how bees find flowers",
    "the making of glass",
    "life in the deep sea",
)


def essay(subject: str = SUBJECTS[0]) -> str:
    return f"Write a long essay on {subject}."


def summary(characters: int) -> str:
    return f"Explain: {DOCUMENT[:characters]}"


CODE = "Write a Python class for a binary search tree, with insert, search and delete methods."

RENAME = '''Rename this function to `bill`. Give only the whole function.

```python
def invoice_amount(lines, customer, today):
    """Adds up an invoice, with discounts, shipping and tax."""
    total = 0
    for line in lines:
        if line.quantity <= 0:
            raise ValueError(f"bad quantity on line {line.number}")
        price = line.unit_price * line.quantity
        if line.product in customer.discounted_products:
            price -= price * customer.discount_rate
        total += price
    if customer.country != "home" and not customer.free_shipping:
        total += shipping_cost(customer.country, len(lines))
    if customer.tax_exempt_until is None or customer.tax_exempt_until < today:
        total += total * tax_rate(customer.country)
    return round(total, 2)
```'''

_DEVICE = {
    "name": "bench-07",
    "location": {"building": "north", "floor": 2, "rack": "C4"},
    "network": {"hostname": "bench-07.lab", "port": 8443, "timeout_seconds": 30},
    "sensors": [
        {"kind": "temperature", "unit": "celsius", "interval_seconds": 10},
        {"kind": "voltage", "unit": "millivolt", "interval_seconds": 1},
    ],
    "firmware": {"channel": "stable", "version": "4.12.1", "automatic_updates": False},
}
JSON_EDIT = (
    "Change the port to 9000 in this document. Give only the whole document.\n\n"
    f"```json\n{json.dumps(_DEVICE, indent=2)}\n```"
)

CITIES = "List twenty large cities as JSON, each with its name, country and population."
CITIES_SCHEMA = json.dumps(
    {
        "type": "array",
        "minItems": 20,
        "items": {
            "type": "object",
            "properties": {
                "name": {"type": "string"},
                "country": {"type": "string"},
                "population": {"type": "integer"},
            },
            "required": ["name", "country", "population"],
            "additionalProperties": False,
        },
    }
)

LABELS = ("power", "network", "disk full", "overheating", "bad memory", "kernel panic", "firmware")
LABELS += ("a flaky test", "timeout", "none of these")

REPORT = "A board failed its nightly test after the fan stopped. Report it as JSON."
_REPORT_FIELDS = {
    "device_under_test_responded_to_ping": "boolean",
    "number_of_consecutive_failed_attempts": "integer",
    "requires_physical_inspection_by_technician": "boolean",
    "estimated_minutes_until_service_is_restored": "integer",
    "highest_temperature_observed_in_celsius": "integer",
    "should_remove_board_from_scheduling_pool": "boolean",
}
REPORT_SCHEMA = json.dumps(
    {
        "type": "object",
        "properties": {name: {"type": kind} for name, kind in _REPORT_FIELDS.items()},
        "required": list(_REPORT_FIELDS),
        "additionalProperties": False,
    }
)


def conversation(turns: int) -> list[str]:
    """Alternating questions and answers that end on a question."""
    passages = [DOCUMENT[start : start + 160] for start in range(0, 160 * turns, 160)]
    said = []
    for number, passage in enumerate(passages, 1):
        said += [f"What does part {number} of the manual say?", passage]
    return said[:-1]
