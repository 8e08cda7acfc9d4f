"""Makes small ONNX models, and runs them through the tilewright command."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from program.tool import ToolTest


class Model:
    """Each call adds to the graph, and returns a name that later calls may use."""

    def __init__(self, opset=21):
        self.opset = opset
        self.nodes, self.inputs, self.initializers, self.outputs, self.functions = [], [], [], [], []
        self.examples = []

    def input(self, example, shape=None, name=None):
        """`shape` may name dimensions, which makes them dynamic."""
        name = name or f"in{len(self.inputs)}"
        kind = helper.np_dtype_to_tensor_dtype(example.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape or example.shape))
        self.examples.append(example)
        return name

    def constant(self, value):
        self.initializers.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def add(self, operator, *inputs, results=1, **attributes):
        """An input that is not a name becomes an initializer."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [f"v{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0] if results == 1 else outputs

    def output(self, *names):
        self.outputs += [onnx.ValueInfoProto(name=name) for name in names]
        return self

    def proto(self):
        graph = helper.make_graph(self.nodes, "g", self.inputs, self.outputs, self.initializers)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("local", 1)]
        return helper.make_model(graph, opset_imports=opsets, functions=self.functions)


class ModelTest(ToolTest):
    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(15)

    def floats(self, *shape):
        return self.random.standard_normal(shape).astype(np.float32)

    def integers(self, dtype, *shape):
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def run_model(self, model, inputs=None, flags=(), status=0):
        """Returns the results, or the message of a run that is to fail."""
        names = [self.write(f"in{i}.npy", array) for i, array in enumerate(inputs or model.examples)]
        outputs = [self.folder / f"out{i}.npy" for i in range(len(model.outputs))]
        path = self.write("m.onnx", model.proto().SerializeToString())
        message = self.call("run", path, *names, *flags, *(f"--output={o}" for o in outputs), status=status)
        return message if status else [np.load(o) for o in outputs]

    def check(self, model, inputs=None, expected=None):
        """By default, the results must be those of the onnx package's reference implementation."""
        if expected is None:
            feeds = {value.name: x for value, x in zip(model.inputs, inputs or model.examples, strict=True)}
            expected = ReferenceEvaluator(model.proto()).run(None, feeds)
        for value, got, want in zip(model.outputs, self.run_model(model, inputs), expected, strict=True):
            maker = next(node for node in model.nodes if value.name in node.output)
            with self.subTest(helper.printable_node(maker)):
                self.assertEqual((got.dtype, got.shape), (want.dtype, want.shape))
                if want.dtype.kind == "f":
                    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
                else:
                    np.testing.assert_array_equal(got, want)

    def refusal(self, model, *flags):
        """The message with which a model, or the bytes of one, cannot be read."""
        data = model if isinstance(model, bytes) else model.proto().SerializeToString()
        return self.call("opt", self.write("m.onnx", data), *flags, status=1)
