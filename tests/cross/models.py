"""Compiles the transformer for a target, links it with the line that `compile` prints, and runs it."""

import shlex

from cross import transformer
from package.outside import StepFailed, run

# The Windows layer must turn this into UTF-16, though the app's code page is another.
WEIGHTS_PATH = "Grüße 模型.safetensors"
# It needs no C library, so that it also builds as Microsoft's compiler would see it.
APP = """#include "model.h"
@CASE@
static float states[COUNT * WIDTH];
int main(void) {
  const int64_t count = COUNT, shape[] = {COUNT, WIDTH};
#ifdef TILEWRIGHT_C_WEIGHTS_H
  tilewright_weights* file;
  const void* weights;
  if (tilewright_weights_open("@PATH@", &file).code != TILEWRIGHT_OK) return 10;
  if (model_run_find_weights(file, &weights).code != TILEWRIGHT_OK) return 11;
  if (model_run(weights, tokens, &count, states, shape, 0).code != TILEWRIGHT_OK) return 12;
#else
  if (model_run(tokens, &count, states, shape, 0).code != TILEWRIGHT_OK) return 12;
#endif
  for (int i = 0; i < COUNT * WIDTH; ++i) {
    if (!(states[i] - expected[i] < 1e-4 && expected[i] - states[i] < 1e-4)) return 13;
  }
  return 0;
}
""".replace("@CASE@", transformer.c_case())


def write_sources(site, name):
    """Returns a new folder with model.onnx and app.c."""
    folder = site.subfolder(name)
    transformer.write_model(folder / "model.onnx")
    # WASI starts a program in the root folder.
    (folder / "app.c").write_text(APP.replace("@PATH@", str(folder / WEIGHTS_PATH)))
    return folder


def build_model(site, name, *options):
    """Returns a folder with app.c, the program `app`, and the library in "my out"."""
    folder = write_sources(site, name)
    options = ["--target", site.target.name, *site.isas, *options]
    printed = run(site.command, "compile", "model.onnx", "-o", "my out", *options, cwd=folder)
    _, *runtime_line, link_line = printed.splitlines()
    if site.target.cxx:  # the line is for the usual C library
        compiler, flags = site.link_command()
        weights = site.prefix / "lib/libtilewright_weights.a"
        link_line = shlex.join(
            map(str, [*compiler, "app.c", "-Imy out", "my out/libmodel.a", weights, *flags, "-oapp"])
        )
    elif runtime_line:  # which has been done
        *words, prefix = shlex.split(runtime_line[0])
        if words != ["tilewright", "library", "--target", site.target.name, *site.isas, "-o"]:
            raise StepFailed(f"compile printed: {printed}")
        (folder / prefix).symlink_to(site.prefix)
    run("sh", "-c", link_line, cwd=folder)
    return folder


def check_model(site):
    """With the weights in the library. Returns its folder."""
    folder = build_model(site, "model")
    site.run_on_each_cpu(folder / "app")
    site.report(f"a compiled transformer {site.outcome}")
    return folder


def check_model_with_weights_file(site):
    folder = build_model(site, "mapped", "--weights-file")
    (folder / "my out/model.safetensors").rename(folder / WEIGHTS_PATH)
    site.run_on_each_cpu(folder / "app", LC_ALL="C.UTF-8")
    site.report(f"a compiled transformer with a weights file {site.outcome}")
