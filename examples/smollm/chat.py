"""Asks a GGUF model one question. The example computes the answer, and llama.cpp only tokenizes."""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path

from llama_cpp import Llama
from llama_cpp.llama_chat_format import Jinja2ChatFormatter

# The second join takes the layers whose V has a format of its own.
JOINS = ["--join", "attn_qkv=attn_q,attn_k,attn_v", "--join", "attn_qk=attn_q,attn_k"]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("program", type=Path, help="the example, once it is built")
    parser.add_argument("--tilewright", default="tilewright", help="the tilewright command")
    return parser


@contextmanager
def packed(model: Path, tilewright: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "packed.safetensors"
        command = [tilewright, "pack", os.fspath(model.absolute()), "-o", os.fspath(path), *JOINS]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if result.returncode != 0:
            sys.exit(result.stderr.strip())
        yield path


def prompt_for(vocabulary: Llama, question: str) -> list[int]:
    """The question in the model's chat template, or as it is if the model has none."""
    if template := vocabulary.metadata.get("tokenizer.chat_template"):
        end = vocabulary.detokenize([vocabulary.token_eos()], special=True).decode()
        # The tokenizer adds the first token itself, if the model wants one.
        formatter = Jinja2ChatFormatter(template, eos_token=end, bos_token="")
        question = formatter(messages=[{"role": "user", "content": question}]).prompt
    return list(vocabulary.tokenize(os.fsencode(question), special=bool(template)))


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file of the Llama architecture")
    parser.add_argument("question")
    parser.add_argument("--tokens", type=int, default=256, help="the most tokens that the answer may have")
    options = parser.parse_args()

    with packed(options.model, options.tilewright) as weights:
        with redirect_stderr(io.StringIO()):  # it warns that a vocabulary alone has no context
            vocabulary = Llama(str(options.model), vocab_only=True, verbose=False)
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [options.program.absolute(), weights], stdin=pipe, stdout=pipe, text=True
        ) as example:
            assert example.stdin and example.stdout
            with example.stdin:
                print(
                    "generate", options.tokens, *prompt_for(vocabulary, options.question), file=example.stdin
                )
            digits = ""
            while character := example.stdout.read(1):
                digits += character
                if character == " ":
                    sys.stdout.buffer.write(vocabulary.detokenize([int(digits)]))
                    sys.stdout.flush()
                    digits = ""
        print()
        return example.returncode


if __name__ == "__main__":
    sys.exit(main())
