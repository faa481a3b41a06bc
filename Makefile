# Every target sets up what it needs, inside .venv/, .peers/ and build/.
PYTHON ?= python3
VENV ?= .venv
PREFIX ?= /usr/local
BIN := $(abspath $(VENV))/bin
CORES := $(shell getconf _NPROCESSORS_ONLN)
TOOLS := $(VENV)/.installed
CMAKE := PATH="$(BIN):$$PATH" cmake
CONFIGURE := $(CMAKE) -S . -G Ninja --log-level=WARNING -DTWINOPS_WERROR=ON
C_SOURCES = $(shell find csrc tests bench examples -name '*.[ch]' -o -name '*.cpp' -o -name '*.inc')

.DEFAULT_GOAL := help
.PHONY: help build test test-c test-sanitized test-python test-large test-peers lint tidy format generate \
  test-embedding test-install test-neighbours test-models test-emulated-cpus test-races \
  build-sanitized build-fuzzer fuzz test-fuzz \
  install wheel clean

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | awk -F':.*## ' '{printf "  make %-19s %s\n", $$1, $$2}'

$(TOOLS): requirements-dev.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -r requirements-dev.txt
	@touch $@

build/python/build.ninja: Makefile | $(TOOLS)
	$(CONFIGURE) -B build/python -DTWINOPS_PYTHON=ON -DTWINOPS_BENCH=ON -DTWINOPS_TESTS=ON \
	  -DPython_EXECUTABLE=$(BIN)/python

build: $(TOOLS) build/python/build.ninja ## Build the library and bindings into pkg/
	@$(CMAKE) --build build/python
	@$(CMAKE) --install build/python --prefix pkg > /dev/null

test: build ## Run the C and Python tests, side by side
	@$(MAKE) --no-print-directory --output-sync=target -j2 test-c test-python

test-c: build ## Run the C tests on the ordinary build
	@$(CMAKE) --build build/python --target tests/c/all
	$(BIN)/ctest --test-dir build/python --output-on-failure -j2

build/sanitized/build.ninja: | $(TOOLS)
	$(CONFIGURE) -B build/sanitized -DTWINOPS_TESTS=ON -DTWINOPS_PORTABLE_AVX512=ON \
	  -DTWINOPS_SANITIZE=address,undefined -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-O1 -g1"

build-sanitized: build/sanitized/build.ninja
	@$(CMAKE) --build build/sanitized

test-sanitized: build-sanitized ## Run the C tests under ASan and UBSan
	$(BIN)/ctest --test-dir build/sanitized --output-on-failure -j2

build/races/build.ninja: | $(TOOLS)
	$(CONFIGURE) -B build/races -DTWINOPS_TESTS=ON -DTWINOPS_CUDA=OFF -DTWINOPS_SANITIZE=thread \
	  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-Og -g1"

test-races: build/races/build.ninja ## Run eight calling threads under TSan
	@$(CMAKE) --build build/races --target test_races test_threads
	$(BIN)/ctest --test-dir build/races --output-on-failure -j2 -R 'test_(races|threads)'

test-python: build ## Run the Python tests; pass pytest's options in ARGS
	$(BIN)/python -m pytest -q $(or $(ARGS),-n auto --maxprocesses=4)

test-large: build ## Test on more than 2^31 elements; needs 10 GB of memory
	$(BIN)/python -m pytest -q tests/large $(ARGS)

test-peers: build ## Compare results with PyTorch, onnxruntime and MXNet
	$(BIN)/python -m bench.peers.environments
	.peers/main/bin/python -m pytest -q tests/peers $(ARGS)

test-embedding: build ## Install the C library, and build and run the C, C++ and Rust hosts
	$(BIN)/python -m pytest -q tests/embedding $(ARGS)

test-install: $(TOOLS) ## Install from an sdist's wheel and from git, on the oldest and newest Python
	$(BIN)/python -m pytest -q --noconftest tests/install $(ARGS)

test-neighbours: build ## Test beside PyTorch, JAX and Dask
	$(BIN)/python -m bench.peers.environments neighbours
	.peers/main/bin/python -m pytest -q tests/neighbours $(ARGS)

test-models: build ## Test the ONNX importer on ONNX's own tests, public models and PyTorch's exports
	$(BIN)/python -m bench.peers.environments models
	.peers/main/bin/python -m pytest -q tests/models $(ARGS)

EMULATED := -DTWINOPS_TESTS=ON -DTWINOPS_CUDA=OFF

# The race and shortage tests are slow under qemu, and are not about the processor. Without AVX, what
# matters is that nothing uses it: `make test` runs the same kernels.
test-emulated-cpus: $(TOOLS) ## Run the C tests under qemu: arm64, and x86-64 without AVX
	$(CONFIGURE) -B build/arm64 $(EMULATED) -DCMAKE_C_FLAGS_RELEASE=-O2 --toolchain cmake/arm64.cmake
	$(CONFIGURE) -B build/no-avx $(EMULATED) -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=x86_64 \
	  "-DCMAKE_CROSSCOMPILING_EMULATOR=qemu-x86_64;-cpu;qemu64"
	@$(CMAKE) --build build/arm64
	$(BIN)/ctest --test-dir build/arm64 --output-on-failure -j2 -E 'races|shortages'
	@$(CMAKE) --build build/no-avx
	$(BIN)/ctest --test-dir build/no-avx --output-on-failure -j2 -R 'api|every_operator|program'

build/fuzz/build.ninja: | $(TOOLS)
	$(CMAKE) -S tests/fuzz -B build/fuzz -G Ninja --log-level=WARNING -DCMAKE_C_COMPILER=clang \
	  -DSANITIZED=$(abspath build/sanitized)

build-fuzzer: build-sanitized build/fuzz/build.ninja
	@$(CMAKE) --build build/fuzz

FUZZ_SECONDS ?= 1200
FUZZ_OPTIONS := -len_control=0 -verbosity=0 -print_funcs=0
FUZZ_CALLS := cd build/fuzz && ./fuzz_invoke $(FUZZ_OPTIONS) -max_len=256 -timeout=60
FUZZ_FILES := cd build/fuzz && ./fuzz_program $(FUZZ_OPTIONS) -max_len=16384 -timeout=10
FUZZ_FOR_LONG = -entropic_scale_per_exec_time=1 -max_total_time=$$(($(FUZZ_SECONDS) / 2)) $(ARGS)

fuzz: build-fuzzer ## Fuzz the operators and the program loader for FUZZ_SECONDS; needs clang
	mkdir -p build/fuzz/calls build/fuzz/files
	$(FUZZ_CALLS) calls $(FUZZ_FOR_LONG)
	$(FUZZ_FILES) files $(FUZZ_FOR_LONG)

test-fuzz: build-fuzzer ## The same from a fixed seed, for 20,000 calls and 20,000 files
	$(FUZZ_CALLS) -seed=1 -runs=20000
	$(FUZZ_FILES) -seed=1 -runs=20000

lint: build tidy ## Check style, types, layers and likely bugs; the build itself makes warnings errors
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/python -m tools.layers
	@$(BIN)/clang-format --dry-run --Werror $(C_SOURCES)

TIDIED := $(addprefix tidy/,$(shell find csrc -name '*.c' -o -name '*.cpp'))
TIDY = @$(BIN)/clang-tidy --quiet $(TIDY_CHECKS) $(@:tidy/%=%) -- -Icsrc -Icsrc/include -fno-caret-diagnostics \
  -Xclang -analyzer-config -Xclang max-nodes=25000
PYTHON_HEADERS = $(shell $(BIN)/python -c "import numpy, pybind11, sysconfig; \
  print(numpy.get_include(), pybind11.get_include(), sysconfig.get_path('include'))")

# Kernels are spared the checks that cannot follow their loops.
KERNEL_CHECKS := --config-file=csrc/cpu/.clang-tidy
$(foreach file,$(wildcard csrc/ops/*/cpu/*.c csrc/program/cpu/*.c),tidy/$(file)): TIDY_CHECKS = $(KERNEL_CHECKS)

tidy: build/python/build.ninja ## Run clang-tidy alone; `make tidy/csrc/runtime/pool.c` takes one file
	@$(MAKE) --no-print-directory --keep-going -j$(CORES) $(TIDIED)

# Parts of these kernels are in .inc files, which the analyser enters only if it is told to.
tidy/%_real.c: TIDY += -DREAL_BITS=32 -Xclang -analyzer-opt-analyze-headers
tidy/%.c:
	$(TIDY) -std=c11 -D_GNU_SOURCE -DTWI_ISA_SUFFIX=baseline
tidy/%.cpp:
	$(TIDY) -std=c++17 $(addprefix -isystem ,$(PYTHON_HEADERS))

format: $(TOOLS) ## Format all Python, C and C++
	@$(BIN)/clang-format -i $(C_SOURCES)
	$(BIN)/ruff check --quiet --fix-only
	$(BIN)/ruff format

generate: build ## Rewrite the type stubs and the operator reference from the table
	$(BIN)/python -m tools.generate

install: ## Install the C library under PREFIX; needs only a C compiler and CMake
	cmake -S . -B build/install -DCMAKE_INSTALL_LIBDIR=lib $(CMAKE_ARGS)
	cmake --build build/install --parallel $(CORES)
	cmake --install build/install --prefix "$(abspath $(PREFIX))"

wheel: ## Build a manylinux wheel for PYTHON, without CUDA, into dist/
	$(PYTHON) -m venv --clear build/wheel
	build/wheel/bin/pip install --quiet auditwheel patchelf
	CMAKE_ARGS=-DTWINOPS_CUDA=OFF build/wheel/bin/pip wheel --no-deps --wheel-dir build/wheel .
	PATH="$(abspath build/wheel/bin):$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

clean: ## Remove what was built, but not the virtual environments
	rm -rf build dist pkg/lib pkg/include pkg/ffi/*.so

include bench/targets.mk
include cuda/targets.mk
include tests/targets.mk
