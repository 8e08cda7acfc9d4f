"""Converts SmolLM2 to GGUF files that llama.cpp also runs: one of f16, and one for each way of quantizing."""

import argparse
import ctypes
import json
import logging
import os
import sys
from pathlib import Path

import gguf
import llama_cpp
import ml_dtypes  # noqa: F401 (it gives NumPy the bf16 type that the weights have)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILE_TYPES = {
    name.removeprefix("MOSTLY_").lower(): value for name, value in gguf.LlamaFileType.__members__.items()
}


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def write_f16(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    add_vocabulary(writer, folder)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Hugging Face pairs the two halves of a head for the rotary embedding, and GGUF pairs neighbours.
            tensor = (
                tensor.reshape(-1, 2, head_size // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        values = tensor.astype(np.float16 if tensor.ndim == 2 else np.float32)
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(source: Path, path: Path, file_type: int) -> None:
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = file_type
    if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(options)) != 0:
        sys.exit(f"error: llama.cpp could not quantize {source}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the folder for the files; those that it has are kept")
    parser.add_argument("--model", default=MODEL, help="a size of SmolLM2, by its name or its folder")
    parser.add_argument("--types", nargs="+", default=["q4_0", "q4_k_m"], choices=FILE_TYPES, metavar="TYPE")
    options = parser.parse_args()

    # It would warn about each matrix whose rows are too short for a K format.
    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    options.output.mkdir(parents=True, exist_ok=True)
    partial = options.output / f"partial-{os.getpid()}"
    for name in ["f16", *options.types]:
        path = options.output / f"{Path(options.model).name}-{name}.gguf"
        if name == "f16":
            floats = path
        if not path.exists():
            try:
                if name != "f16":
                    quantize(floats, partial, FILE_TYPES[name])
                elif Path(options.model).is_dir():
                    write_f16(Path(options.model), partial)
                else:
                    wanted = ["*.json", "merges.txt", "model.safetensors"]
                    write_f16(Path(snapshot_download(options.model, allow_patterns=wanted)), partial)
                partial.rename(path)
            finally:
                partial.unlink(missing_ok=True)
        print(path)


if __name__ == "__main__":
    main()
