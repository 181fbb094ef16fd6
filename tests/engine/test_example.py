import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "in_process_chat.py"


def test_the_example_answers_reuses_and_starts_over(script):
    command = [sys.executable, EXAMPLE, script("Hi", "!")]
    chat = subprocess.run(
        command, input="a\nb\n/new\nc\n", capture_output=True, text=True, check=True
    )
    assert chat.stdout.splitlines()[1:] == [
        "Hi!",
        "[end_of_generation; reused 0 of 20]",
        "Hi!",
        "[end_of_generation; reused 20 of 45]",
        "Hi!",
        "[end_of_generation; reused 0 of 20]",
    ]
