"""Checks tensors and packed linear layers. PyTorch is too large to install for the tests, so they may skip."""

import copy
import io
import unittest
import warnings
from importlib.util import find_spec

import programs
import tilewright as tw
from operands import Test, ones

if HAS_TORCH := find_spec("torch") is not None:
    import torch
    from torch import nn
    from torch.fx.experimental.proxy_tensor import make_fx
    from torch.nn.utils import prune
    from torch.testing import assert_close


def integers(*shape, dtype=None):
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(1)).to(dtype or torch.float32)


@unittest.skipUnless(HAS_TORCH, "PyTorch is not installed")
class Tensors(Test):
    def test_results_are_tensors(self):
        for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16):
            x, w = integers(2, 6, 8, dtype=dtype)[:, ::2], integers(5, 8, dtype=dtype).T
            assert_close(tw.matmul(x, w), x @ w, rtol=0, atol=0)
            assert_close(x @ tw.pack_rhs(w), x @ w, rtol=0, atol=0)
            assert_close(tw.transpose(w), w.T, rtol=0, atol=0)
        self.assertEqual(tw.matmul(x, w, dtype=torch.float32).dtype, torch.float32)
        self.assertEqual(tw.pad(torch.ones(0, dtype=torch.bool), [1], [0], True).tolist(), [True])
        model = tw.compile(programs.write(self.folder / "f.mlir", programs.DOUBLE))
        assert_close(model(integers(5)), 2 * integers(5))
        self.assertIsInstance(tw.matmul(ones(2, 2), integers(2, 2)), torch.Tensor)

    def test_out_is_written_in_place_and_autograd_notices(self):
        out, factor = torch.zeros(3, 3), torch.ones(3, 3, requires_grad=True)
        product = (out * factor).sum()
        self.assertIs(tw.matmul(integers(3, 4), integers(4, 3), out=out), out)
        assert_close(out, integers(3, 4) @ integers(4, 3))
        self.assertRaisesRegex(RuntimeError, "modified by an inplace operation", product.backward)
        out.resize_(100)

    def test_tensors_that_are_not_plain_memory(self):
        x = torch.ones(2, 2)
        freed = torch.ones(3, 2)[1:]
        freed.untyped_storage().resize_(0)
        for kind, message, tensor in [
            (ValueError, "it requires a gradient", nn.Parameter(x)),
            (ValueError, "on the device meta", x.to("meta")),
            (TypeError, "its memory does not hold its values", x.to_sparse()),
            (TypeError, "its memory does not hold its values", torch.complex(x, x).conj().imag),
            (
                TypeError,
                "its memory does not hold its values",
                tw.torch.pack_linear_layers(nn.Linear(2, 2)).weight,
            ),
            (ValueError, "its elements are not in memory", freed),
        ]:
            self.assert_refused(kind, message, tw.matmul, tensor, x)
        with torch.no_grad():
            assert_close(tw.matmul(nn.Parameter(x), x), x @ x)

    def test_calls_use_the_threads_of_pytorch_until_a_fork(self):
        script = """
            import os, torch, warnings, tilewright as tw
            warnings.simplefilter("ignore")
            torch.set_num_threads(2)
            x = torch.ones(400, 400)
            x @ x
            before = len(os.listdir("/proc/self/task"))
            print(tw.matmul(x, x).numpy().min(), len(os.listdir("/proc/self/task")) - before, flush=True)
            if (child := os.fork()) == 0:
                os._exit(0 if tw.matmul(x, x).numpy().min() == 400 else 1)
            print(os.waitpid(child, 0)[1])
        """
        self.assertEqual(self.python(script), "400.0 0\n0\n")


@unittest.skipUnless(HAS_TORCH, "PyTorch is not installed")
class Layers(Test):
    def setUp(self):
        super().setUp()
        torch.manual_seed(1)
        self.plain = nn.Sequential(nn.Linear(64, 40), nn.ReLU(), nn.Linear(40, 8, bias=False))
        self.x = torch.randn(2, 5, 64)

    def packed(self, **options):
        return tw.torch.pack_linear_layers(copy.deepcopy(self.plain), **options)

    def test_the_results_stay(self):
        for dtype, tolerance in [(torch.float64, 1e-5), (torch.float32, 1e-5), (torch.bfloat16, 2e-2)]:
            self.plain.to(dtype)
            model = self.packed()
            self.assertEqual(
                [type(layer).__name__ for layer in model], ["PackedLinear", "ReLU", "PackedLinear"]
            )
            for mode in (torch.inference_mode, torch.no_grad, torch.enable_grad):
                with mode():
                    for x in (self.x.to(dtype), self.x[0, 0].to(dtype), self.x[:0].to(dtype)):
                        assert_close(model(x), self.plain(x), rtol=0, atol=tolerance)

    def test_quantized(self):
        with self.assertWarnsRegex(UserWarning, "not quantized, .* multiple of 32: 2"):
            model = self.packed(quantize="q8_0")
        self.assertEqual([model[0].packed.format, model[2].packed.format], ["q8_0", None])
        assert_close(model(self.x), self.plain(self.x), rtol=0, atol=0.02)

    def test_a_transformer_calls_its_packed_layers(self):
        self.plain = nn.TransformerEncoderLayer(64, 4, 96, batch_first=True).eval()
        model = self.packed()
        with torch.no_grad(), unittest.mock.patch.object(tw.PackedRhs, "unpack", side_effect=AssertionError):
            assert_close(model(self.x), self.plain(self.x))
            self.assertEqual(
                (model.linear1.weight.dtype, model.linear1.weight.shape), (torch.float32, (96, 64))
            )
        assert_close(self.x @ model.linear1.weight.T, self.x @ self.plain.linear1.weight.T)

    def test_hooks_stay_and_computed_weights_are_left(self):
        calls = []
        self.plain[0].register_forward_hook(lambda *_: calls.append(1))
        prune.random_unstructured(self.plain[2], "weight", 0.5)
        tw.torch.pack_linear_layers(self.plain)(self.x)
        self.assertEqual((calls, type(self.plain[2])), ([1], nn.Linear))

    def test_saving_and_loading(self):
        model = self.packed()
        assert_close(model.state_dict(), self.plain.state_dict(), rtol=0, atol=0)
        nn.init.ones_(self.plain[0].weight)
        model.load_state_dict(self.plain.state_dict())
        torch.save(model, file := io.BytesIO())
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        assert_close(loaded(self.x), self.plain(self.x))

    def test_tensors_at_odd_addresses(self):
        want = self.plain(self.x)
        for parameter in self.plain.parameters():
            memory = bytearray(b"." + parameter.detach().numpy().tobytes())
            parameter.data = torch.frombuffer(memory, dtype=torch.float32, offset=1).view(parameter.shape)
        assert_close(tw.torch.pack_linear_layers(self.plain)(self.x), want)

    def test_the_weight_can_be_read_and_assigned(self):
        layer, want = self.packed()[0], self.plain[0].weight.detach()
        for read in (
            torch.from_dlpack,
            copy.deepcopy,
            torch.clone,
            lambda weight: torch.tensor(weight.tolist()),
        ):
            assert_close(read(layer.weight), want)
        assert_close(layer.weight.reshape(-1), want.reshape(-1))
        self.assert_same(layer.weight.numpy(), want.numpy())
        layer.weight = nn.Parameter(2 * want)
        assert_close(layer(self.x), nn.functional.linear(self.x, 2 * want, layer.bias))

    def test_packing_again(self):
        model = tw.torch.pack_linear_layers(self.packed(), "nbits8")
        self.assertEqual(tw.torch.pack_linear_layers(model)[0].packed.format, "nbits8")
        self.assertRaisesRegex(
            ValueError, "quantized to nbits8 already", tw.torch.pack_linear_layers, model, "nbits4"
        )

    def test_what_records_or_compiles_a_model_gets_its_results(self):
        model, other = self.packed(), torch.randn_like(self.x)
        with torch.no_grad(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for recorded in [
                torch.jit.trace(model, self.x) if hasattr(torch.jit, "trace") else model,
                make_fx(model)(self.x),
                torch.export.export(model, (self.x,)).module(),
                torch.compile(model, backend="eager"),
            ]:
                assert_close(recorded(other), self.plain(other))
            with torch.autocast("cpu"):
                result = model(other.bfloat16())
            assert_close(result, self.plain(other.bfloat16().float()))

    def test_refusals(self):
        model = self.packed()
        self.assertRaisesRegex(RuntimeError, "computes no gradients", model(self.x).sum().backward)
        weight = model[0].weight
        for change in [
            weight.zero_,
            weight.data.normal_,
            lambda: weight.__setitem__(0, 0),
            lambda: setattr(weight, "data", torch.zeros(40, 64)),
            lambda: torch.add(weight, 1, out=weight),
            lambda: torch._foreach_zero_([weight]),
        ]:
            self.assertRaisesRegex(RuntimeError, "cannot be changed in place", change)
        self.assertRaisesRegex(ValueError, "cannot change its dtype", model.half)
        self.assertRaisesRegex(TypeError, "cannot multiply f64 by f32", model, self.x.double())
        self.plain[2].to("meta")
        self.assertRaisesRegex(ValueError, "cannot pack 2: .* meta", tw.torch.pack_linear_layers, self.plain)
        self.assertIs(type(self.plain[0]), nn.Linear)


if __name__ == "__main__":
    unittest.main()
