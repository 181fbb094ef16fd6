"""Streams an answer from `edge0 serve`, then asks a second question in the same conversation."""

from edge0_client import Client

with Client("localhost:50051") as client, client.chat("Be brief.", max_tokens=100) as chat:
    client.wait_until_ready()
    with chat.stream("Why is the sky blue?") as turn:
        for text in turn.text_stream:
            print(text, end="", flush=True)
    print()

    result = chat.send("Shorter, please.")
    print(result.text)
    print(f"{result.reused_tokens} of {result.input_tokens} input tokens were reused")
