"""Writes a folder that holds the page, with ResNet-18 compiled for it.

The weights are timm's resnet18.a1_in1k, and the names of ImageNet's classes come with Microsoft's resnet-50. Both are
under the Apache 2.0 licence, and are downloaded from Hugging Face.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import onnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

HERE = Path(__file__).parent


def resnet18(weights: dict[str, Any]) -> Any:
    """The network as an ONNX model, which spares installing PyTorch to export it."""
    nodes: list[Any] = []

    def node(kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(nodes)}"
        nodes.append(onnx.helper.make_node(kind, inputs, [name], **attributes))
        return name

    def convolve(x: str, filters: str, norm: str, stride: int = 1) -> str:
        pad = weights[f"{filters}.weight"].shape[-1] // 2
        x = node("Conv", x, f"{filters}.weight", strides=[stride] * 2, pads=[pad] * 4)
        return node(
            "BatchNormalization",
            x,
            *(f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")),
        )

    x = node("Relu", convolve("picture", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{layer}.{number}" for layer in (1, 2, 3, 4) for number in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in weights
        y = node("Relu", convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = convolve(y, f"{block}.conv2", f"{block}.bn2")
        if shrinks:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = node("Relu", node("Add", x, y))
    x = node("Gemm", node("Flatten", node("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    nodes.append(onnx.helper.make_node("Softmax", [x], ["shares"]))

    picture = onnx.helper.make_tensor_value_info("picture", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
    shares = onnx.helper.make_tensor_value_info("shares", onnx.TensorProto.FLOAT, [1, 1000])
    constants = [onnx.numpy_helper.from_array(array, name) for name, array in weights.items() if array.ndim]
    graph = onnx.helper.make_graph(nodes, "classify", [picture], [shares], constants)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", type=Path, help="the folder to write")
    parser.add_argument("--tilewright", default="tilewright", help="the command")
    options = parser.parse_args()

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    names = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_text())["id2label"]
    options.site.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch, "classifier.onnx")
        onnx.save(resnet18(weights), model)
        settings = ["--target", "wasm-32-wasi", "--module", "--schedule", str(HERE / "schedule.toml")]
        subprocess.run([options.tilewright, "compile", model, "-o", scratch, *settings], check=True)
        for path in (
            model.with_suffix(".wasm"),
            model.with_suffix(".mjs"),
            HERE / "index.html",
            HERE / "page.mjs",
        ):
            shutil.copyfile(path, options.site / path.name)
    (options.site / "labels.json").write_text(json.dumps([names[str(i)] for i in range(len(names))]))


if __name__ == "__main__":
    main()
