# The benchmarks' targets.
.PHONY: bench bench-peers bench-models bench-against bench-manual bench-ops bench-programs bench-rivals bench-sweep bench-threads

bench: build ## Time each calling convention, in about a minute; ARGS="-k split" narrows it
	$(BIN)/python -m pytest -q bench/conventions --benchmark-quiet $(ARGS)

bench-peers: build ## Time the same work beside PyTorch, onnxruntime, MKL and MXNet
	$(BIN)/python -m bench.peers $(ARGS)

bench-models: build ## Time four real models beside onnxruntime; ARGS="my.onnx" adds one
	$(BIN)/python -m bench.models $(ARGS)

bench-against: build ## Time every workload in turn with another built checkout: ARGS=../old
	$(BIN)/python -m bench.against $(ARGS)

bench-manual: $(TOOLS) ## Put the last results of bench, bench-peers, -programs and -models into the docs
	$(BIN)/python -m bench.manual

bench-ops: build ## Time operators from C, forward and backward; ARGS="dropout 8x8 p=0.1" names one
	$(BIN)/python -m bench.ops $(ARGS)

bench-programs: build ## Time recorded functions beside NumPy, jax.jit, TorchScript and onnxruntime
	$(BIN)/python -m bench.peers.environments neighbours onnxruntime
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OPENBLAS_NUM_THREADS=1 \
	  .peers/main/bin/python -m bench.programs $(ARGS)

bench-sweep: build ## Draw ordinary calls, and list those that are slowest beside NumPy and PyTorch
	$(BIN)/python -m bench.peers.environments neighbours
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE OPENBLAS_NUM_THREADS=1 \
	  .peers/main/bin/python -m bench.sweep $(ARGS)

bench-threads: build ## Time small calls on one thread and on two, for a free-threaded Python
	$(BIN)/python -m bench.threads

bench-rivals: build ## Time three calls bound with ctypes, cffi, pybind11, nanobind, Cython, tvm-ffi
	$(BIN)/python -m bench.peers.environments rivals
	PATH="$(BIN):$$PATH" .peers/rivals/bin/python -m bench.rivals $(ARGS)
