"""`compile --module`: its loader under Node, its types under TypeScript, and the example's page in Chromium."""

import contextlib
import json
import shutil
import struct
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
from cross import apps, byte_products, models, transformer
from package.outside import CHECKOUT, StepFailed, run
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

MIXED = """<ir_version: 8, opset_import: ["": 17]>
mixed (double[rows, columns] x, uint8[2] bytes, float16 half)
    => (double[columns, rows] turned, bool[rows, columns] positive, int32[2] wide, float16 doubled) {
  zero = Constant<value = double {0}>()
  turned = Transpose(x)
  positive = Greater(x, zero)
  wide = Cast<to = 6>(bytes)
  doubled = Add(half, half)
}"""
# A model with the page's input, whose classes are the three colours of the picture's left half.
COLOURS = """<ir_version: 8, opset_import: ["": 17]>
colours (float[1, 3, 224, 224] picture) => (float[1, 3] shares) {
  means = AveragePool<kernel_shape = [224, 100], strides = [224, 224]>(picture)
  flat = Flatten(means)
  shares = Softmax(flat)
}"""
LABELS = ["red", "<b>green</b>", "blue"]
TYPED = """import { load, tensor } from "./model.mjs";
const model = await load();
const states = model.run(tensor(new BigInt64Array(3), [3]));
const floats: Float32Array = states;
const extent: number = states.shape[0];
// @ts-expect-error
model.run(floats);
"""


def compile_module(site, path):
    run(site.command, "compile", path, "-o", path.parent, "--target", site.target.name, "--module")


def check_loader(site):
    folder = site.subfolder("loader")
    transformer.write_model(folder / "model.onnx")
    case = {
        "tokens": transformer.TOKENS.tolist(),
        "states": transformer.encode(transformer.TOKENS).ravel().tolist(),
    }
    (folder / "case.json").write_text(json.dumps(case))
    mixed = onnx.parser.parse_model(MIXED)
    mixed.graph.output[3].name = mixed.graph.node[4].output[0] = '*/ "\n</script>'
    onnx.save(mixed, folder / 'mixed "#types".onnx')
    for path in folder.glob("*.onnx"):
        compile_module(site, path)
    run("node", shutil.copy(CHECKOUT / "tests/cross/loader_test.mjs", folder))
    (folder / "typed.mts").write_text(TYPED)
    options = ["--strict", "--noEmit", "--target", "es2022", "--module", "node16"]
    run("tsc", *options, "typed.mts", *folder.glob("*.d.mts"), cwd=folder)
    size = (folder / "model.wasm").stat().st_size
    site.report(f"a transformer's module of {size / 1000:.0f} KB is right under Node, and its types hold")


def bitmap(pixels):
    """A BMP file of RGB rows, whose width is a multiple of 4."""
    height, width, _ = pixels.shape
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + pixels.size, 54, 40, width, height, 1, 24)
    return header + pixels[::-1, :, ::-1].tobytes()


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def opened_page(folder):
    """Gives a function that picks a file on the page, and returns the page's status and its list."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # Chromium's sandbox does not start as root. It gets only our own page, and can resolve no other host.
    for option in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(option)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server,
        webdriver.Chrome(options, service) as driver,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        driver.get(f"http://127.0.0.1:{server.server_port}/")
        status = driver.find_element(By.CSS_SELECTOR, "[role=status]")
        WebDriverWait(driver, 120).until(lambda _: not status.text.startswith("Loading"))
        if status.text != "Pick a picture.":
            raise StepFailed(f"the page says: {status.text}")

        def pick(path):
            driver.execute_script("arguments[0].textContent = ''", status)
            driver.find_element(By.TAG_NAME, "input").send_keys(str(path))
            WebDriverWait(driver, 120).until(lambda _: status.text)
            return status.text, [item.text for item in driver.find_elements(By.TAG_NAME, "li")]

        yield pick
        server.shutdown()


def check_page(site):
    folder = shutil.copytree(CHECKOUT / "examples/browser", site.folder / "page")
    onnx.save(onnx.parser.parse_model(COLOURS), folder / "classifier.onnx")
    compile_module(site, folder / "classifier.onnx")
    (folder / "labels.json").write_text(json.dumps(LABELS))
    (folder / "broken.png").write_text("no picture")
    with opened_page(folder) as pick:
        for colour in ([250, 120, 10], [20, 200, 90]):
            # The page must cut off the sides, and the model looks only at the left of what remains.
            pixels = np.full((300, 500, 3), [0, 0, 255], np.uint8)
            pixels[:, 90:250] = colour
            path = folder / f"{colour[0]}.bmp"
            path.write_bytes(bitmap(pixels))
            powers = np.exp((np.array(colour) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
            expected = [f"{LABELS[i]}: {100 * powers[i] / powers.sum():.1f}%" for i in np.argsort(-powers)]
            if (shown := pick(path))[1] != expected:
                raise StepFailed(f"the page shows {shown}, and not {expected}")
        status, items = pick(folder / "broken.png")
        if items or not status.startswith("Cannot classify broken.png"):
            raise StepFailed(f"for a broken picture, the page shows {status} and {items}")
    site.report("the example's page classifies pictures in Chromium")


def check_relaxed_simd(site):
    folder = models.build_model(site, "relaxed", "--relaxed-simd")
    site.run_on_each_cpu(folder / "app")
    products = byte_products.Products()
    options = ["--target", site.target.name, "--relaxed-simd"]
    products.build(folder / "bytes", site.command, apps.link_words(site), options)
    if faults := list(products.faults(site.target.runner)):
        raise StepFailed(f"with relaxed SIMD: {faults}")
    usual = models.build_model(site, "usual")
    # llvm-objdump has no name for f32x4.relaxed_madd, so this counts its bytes.
    counts = [
        run("llvm-objdump-22", "--disassemble", each / "app").count(": fd 85 02") for each in (folder, usual)
    ]
    if counts[0] == 0 or counts[1] != 0:
        raise StepFailed(f"with and without --relaxed-simd, the app has {counts} of relaxed_madd")
    site.report("a transformer is right with relaxed SIMD, which only that option turns on")
