# Each target installs what is missing and builds what it needs. CMake does the work: see CMakePresets.json.
#
#   make demo           tunes and benchmarks a few real layers on the best device, and on a CPU a whole network
#   make test           runs the tests; those that need a GPU report a skip without one
#   make test-python    runs the Python package's tests alone
#   make test-slow      runs the tests with more than 2^31 elements, which need 13 GB of memory
#   make test-sanitize  runs the tests at low effort under AddressSanitizer and UndefinedBehaviorSanitizer
#   make test-threads   builds and runs graphs from many threads under ThreadSanitizer
#   make test-arm       cross-compiles for aarch64 on Debian, and runs the kernels' tests under QEMU
#   make lint           checks with clang-format, clang-tidy, ruff and mypy; FILES=src/tune narrows it
#   make format         rewrites the format
#
# CMAKE_FLAGS=-DSTROP_CUDA=OFF reaches the configuration, and CTEST_FLAGS="-R Gemm" and PYTEST_FLAGS="-k gemm" the
# tests. PYTHON=python3 uses an interpreter that has python/requirements.txt, in place of the one in .deps/python.

export JOBS ?= $(shell nproc)
OWN_PYTHON = $(CURDIR)/.deps/python/bin/python
export PYTHON ?= $(OWN_PYTHON)
PYTEST = PYTHONPATH=$(CURDIR)/build/python $(PYTHON) -m pytest $(PYTEST_FLAGS)
CTEST = ctest --output-on-failure --no-tests=error --parallel $(JOBS) $(CTEST_FLAGS)

.PHONY: build build-sanitize setup setup-python configure configure-python demo test test-python test-slow test-sanitize \
  test-threads test-arm lint format clean
.NOTPARALLEL:

build: configure
	cmake --build build --parallel $(JOBS)

setup:
	scripts/setup.sh

setup-python:
	$(if $(filter $(OWN_PYTHON),$(PYTHON)),scripts/setup-python.sh)

configure: setup
	cmake --preset release $(CMAKE_FLAGS)

configure-python: setup setup-python
	cmake --preset release -DSTROP_PYTHON="$$(command -v $(PYTHON))" $(CMAKE_FLAGS)

demo: configure
	cmake --build build --parallel $(JOBS) --target strop_cli strop_plugins
	scripts/demo.sh

test test-slow test-sanitize: export STROP_TEST_CACHE_DIR ?= $(CURDIR)/build/test-cache

test: configure-python
	scripts/setup.sh --hip
	cmake --build build --parallel $(JOBS)
	$(CTEST) --test-dir build --label-exclude slow
	$(PYTEST)

test-python: configure-python
	cmake --build build --parallel $(JOBS) --target strop_cli strop_plugins strop_python_stub
	$(PYTEST)

test-slow: build
	$(CTEST) --test-dir build --label-regex slow

build-sanitize: setup
	cmake --preset sanitize $(CMAKE_FLAGS)
	cmake --build build-sanitize --parallel $(JOBS)

# A GPU's driver maps memory where AddressSanitizer would keep its gap. GCC 12's LeakSanitizer crashes on a thread's
# storage that happens to lie 16 bytes into a page, unless it leaves that storage to the heap's scan.
test-sanitize: build-sanitize
	STROP_TEST_EFFORT=low ASAN_OPTIONS=protect_shadow_gap=0:intercept_tls_get_addr=0 UBSAN_OPTIONS=print_stacktrace=1 \
	  $(CTEST) --test-dir build-sanitize --label-exclude slow

test-threads: setup
	cmake --preset tsan $(CMAKE_FLAGS)
	cmake --build build-tsan --parallel $(JOBS) --target test_graph
	STROP_NUM_THREADS=3 STROP_TEST_EFFORT=low TSAN_OPTIONS=halt_on_error=1 \
	  build-tsan/bin/test_graph --gtest_filter='Graphs.*/cpu'

test-arm:
	scripts/setup.sh --arm
	scripts/setup-arm.sh
	cmake --preset arm $(CMAKE_FLAGS)
	cmake --build build-arm --parallel $(JOBS) --target test_kernels
	STROP_TEST_EFFORT=low $(CTEST) --test-dir build-arm/tests/kernels --label-exclude slow --tests-regex '/cpu$$|^InstructionSets'

lint: configure-python
	cmake --build build --parallel $(JOBS) --target strop_python_stub
	scripts/setup.sh --lint
	scripts/lint.sh $(FILES)

format: setup-python
	scripts/setup.sh --lint
	scripts/lint.sh --format $(FILES)

clean:
	rm -rf build build-sanitize build-tsan build-arm
