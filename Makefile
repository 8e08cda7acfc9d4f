# The front door: each target installs what it lacks, then calls CMake. docs/building.md has the details.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_ARGS ?=
BENCH_ARGS ?=
CROSS_ARGS ?=
MODELS ?= $(BUILD)/models
MODELS_ARGS ?=
PYTHONS ?= 3.10 3.15
SMOLLM_ARGS ?=
PYTHON_BENCH_ARGS ?=
TORCH_PYTHON ?=

export PATH := $(CURDIR)/.venv/bin:$(PATH)
# ONNX Runtime, which the comparisons run, would otherwise report to its makers.
export ORT_DISABLE_TELEMETRY := 1
CONFIGURE = cmake -S . -B "$(BUILD)" -G Ninja --log-level=WARNING $(CMAKE_ARGS)
COMPILE = cmake --build "$(BUILD)" --parallel $(JOBS)

.PHONY: all demo test wheel wheel-test cross-test cluster-test bench python-bench browser minilm smollm models install clean
.NOTPARALLEL:

all:
	scripts/setup.sh build
	$(CONFIGURE)
	$(COMPILE) --target tilewright_products

demo:
	scripts/setup.sh build
	$(CONFIGURE)
	$(COMPILE) --target tilewright_demo
	"$(BUILD)/bin/tilewright_demo"

test:
	scripts/setup.sh build test
	$(CONFIGURE)
	$(COMPILE)
	ctest --test-dir "$(BUILD)" --parallel $(JOBS) --output-on-failure --no-tests=error --timeout 600

# auditwheel checks what the wheel asks of the system, and gives it its manylinux tag. It must change no file in it.
wheel:
	scripts/setup.sh build wheel
	$(CONFIGURE)
	$(COMPILE) --target tilewright_products tilewright_python
	rm -rf "$(BUILD)/wheel" dist/tilewright-*.whl
	python -m build --quiet --wheel --no-isolation --outdir "$(BUILD)/wheel" \
	  -Ccmake.source-dir=python/prebuilt -Ccmake.define.TILEWRIGHT_BUILD="$$(realpath "$(BUILD)")"
	auditwheel repair --patcher none --wheel-dir dist "$(BUILD)"/wheel/*.whl

# The git URL gives the last commit, and pip builds that from nothing.
wheel-test: wheel
	PYTHONPATH=tests python -B tests/wheel/archive_test.py
	for python in $(PYTHONS); do tests/wheel/run $$python dist/*.whl --all || exit; done
	for python in $(PYTHONS); do CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) tests/wheel/run $$python "git+file://$(CURDIR)" || exit; done

cross-test:
	scripts/setup.sh build test cross
	PYTHONPATH=tests JOBS=$(JOBS) python -B -m cross $(CROSS_ARGS)

cluster-test: all
	scripts/setup.sh cluster
	PYTHONPATH=tests TILEWRIGHT_BUILD="$(BUILD)" python -B tests/tuning/cluster_test.py

bench:
	scripts/setup.sh build bench
	scripts/peers.sh
	scripts/setup.sh iree || echo "IREE could not be installed, so it will be missing"
	$(CONFIGURE)
	$(COMPILE) --target benchmarks
	python bench/run.py "$(BUILD)" $(BENCH_ARGS)

# Times the Python package beside NumPy, our own C++ and PyTorch.
python-bench:
	scripts/setup.sh build test $(if $(TORCH_PYTHON),,export)
	$(CONFIGURE)
	$(COMPILE) --target tilewright_python tilewright_timed_matmul
	PYTHONPATH="bench:$(BUILD)/python" "$(or $(TORCH_PYTHON),python)" -m python_package.run "$(BUILD)" $(PYTHON_BENCH_ARGS)

# Builds the example that the target is named after, against an installed copy.
define BUILD_EXAMPLE
scripts/setup.sh $@
cmake --install "$(BUILD)" --prefix "$(BUILD)/$@/prefix"
cmake -S examples/$@ -B "$(BUILD)/$@" -G Ninja -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_PREFIX_PATH="$$(realpath "$(BUILD)/$@/prefix")"
cmake --build "$(BUILD)/$@"
endef
EXAMPLE_AND_TOOL = "$(BUILD)/$@/$@" --tilewright "$(BUILD)/$@/prefix/bin/tilewright"

# Downloads a model, and writes a page that runs it.
browser: all
	scripts/setup.sh browser
	python -B examples/browser/build.py "$(BUILD)/browser" --tilewright "$(BUILD)/bin/tilewright"

# Downloads the model, and compares with ONNX Runtime.
minilm: all
	$(BUILD_EXAMPLE)
	python examples/minilm/compare.py $(EXAMPLE_AND_TOOL)

# Downloads and quantizes the model, asks it a question, and compares with llama.cpp.
SMOLLM = $(MODELS)/SmolLM2-135M-Instruct
smollm: all
	$(BUILD_EXAMPLE)
	python -B examples/smollm/convert.py "$(MODELS)"
	python -B examples/smollm/chat.py $(EXAMPLE_AND_TOOL) "$(SMOLLM)-q4_k_m.gguf" "Why is the sky blue?"
	python -B examples/smollm/compare.py $(EXAMPLE_AND_TOOL) "$(SMOLLM)-q4_0.gguf" "$(SMOLLM)-q4_k_m.gguf" $(SMOLLM_ARGS)

# Compiles whole models, and compares them with ONNX Runtime. PyTorch is needed only until MODELS has the last export.
models: all
	scripts/setup.sh models
	$(COMPILE) --target minilm
	mkdir -p "$(MODELS)"
	[ -f "$(MODELS)/distilgpt2_step.onnx" ] || { $(if $(TORCH_PYTHON),,scripts/setup.sh export &&) \
	  "$(or $(TORCH_PYTHON),python)" bench/models/export.py "$(MODELS)"; }
	PYTHONPATH=bench python -B -m models.run "$(BUILD)" --models "$(MODELS)" $(MODELS_ARGS)

# The shell leaves the ~ of PREFIX=~/x alone, and so would the quotes.
install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX:~/%=$(HOME)/%)"

clean:
	rm -rf "$(BUILD)"
