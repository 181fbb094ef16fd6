"""Lets the model call a Python function."""

from typing import Annotated

from edge0_client import Client


def battery_level(device: Annotated[str, "The device's name, such as pixel-3"]) -> dict[str, int]:
    """Get the battery level of a device in the lab."""
    print(f"(reading the battery of {device})")
    return {"percent": 41}


with Client("localhost:50051") as client:
    chat = client.chat(tools=[battery_level], temperature=0, max_tokens=100)
    print(chat.send("What is the battery level of pixel-7?").text)
