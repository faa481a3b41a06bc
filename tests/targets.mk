# The Python tests again, where touching memory outside an array ends the process.
.PHONY: test-memory test-guard-pages build-asan test-asan

test-memory: build test-asan ## Run all Python tests under ASan, and against guard pages at either end
	$(BIN)/python -m pytest -q --guard-pages=end $(ARGS)
	$(BIN)/python -m pytest -q --guard-pages=start $(ARGS)

# Every kernel on every instruction set, through one binding. Fewer kernels could stray backwards.
QUICK = not ctypes and not cffi and not threads

test-guard-pages: build ## Test the kernels with each array against an unreadable page
	$(BIN)/python -m pytest -q --guard-pages=end -k "$(QUICK)" tests/guard_pages tests/ops $(ARGS)
	$(BIN)/python -m pytest -q --guard-pages=start -k "$(QUICK) and not megabytes" \
	  tests/guard_pages tests/ops/test_*.py $(ARGS)

build/asan/build.ninja: | $(TOOLS)
	$(CONFIGURE) -B build/asan -DTWINOPS_PYTHON=ON -DPython_EXECUTABLE=$(BIN)/python \
	  -DTWINOPS_CUDA=OFF -DTWINOPS_PORTABLE_AVX512=ON -DTWINOPS_SANITIZE=address,undefined \
	  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-O1 -g1" -DCMAKE_CXX_FLAGS_DEBUG="-O1 -g1"

# A second copy of the project, since pkg/ holds the ordinary binaries.
build-asan: build/asan/build.ninja
	@$(CMAKE) --build build/asan
	@rm -rf build/asan/project && mkdir build/asan/project
	@tar -c --exclude='*.so' bench csrc cuda docs examples pkg tests tools *.md pyproject.toml \
	  | tar -xC build/asan/project
	@$(CMAKE) --install build/asan --prefix build/asan/project/pkg > /dev/null

test-asan: build-asan ## Run the Python tests on a build with ASan and UBSan
	cd build/asan/project && PYTHONMALLOC=malloc \
	  LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:quarantine_size_mb=32 \
	  $(BIN)/python -m pytest -q --capture=sys -m "not usual_allocator" $(ARGS)
