"""Asks several questions at once. `edge0 serve --parallel 3` answers them in one batch."""

import asyncio

from edge0_client import AsyncClient

QUESTIONS = ["What is a watchdog timer?", "What is a bootloader?", "What is JTAG?"]


async def main() -> None:
    async with AsyncClient("localhost:50051") as client:
        turns = [client.chat("Be brief.").send(each, max_tokens=60) for each in QUESTIONS]
        for question, result in zip(QUESTIONS, await asyncio.gather(*turns), strict=True):
            print(f"{question}\n{result.text}\n")


asyncio.run(main())
