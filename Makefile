# Each target sets up what it needs in $(VENV), and rebuilds the ops whose entries have changed.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
C_FILES = $(shell find runtime/core tests/cuda -name '*.[ch]' -o -name '*.cuh' -o -name '*.cu' -o -name '*.cpp')
TYPECHECK := build/typecheck
UNSANITIZED := compiler cuda libraries packaging user_ops indexed/test_indexed.py indexed/test_tools.py indexed/test_transforms.py ops/test_instruction_sets.py test_docs.py test_examples.py
LIBRARIES := build/libraries
FUZZ_SECONDS ?= 600
FUZZ_SEED ?= 1000000
KIT_PYTHON ?= 3.12

.PHONY: demo test test-cpu test-cuda test-packaging test-libraries test-isas test-deferred compile-cuda cuda-kit sanitize fuzz lint format bench docs build clean
# The installs share one environment and one build folder.
.NOTPARALLEL:

demo: build
	$(BIN)/python examples/digits.py

test: test-cpu

test-cpu: $(VENV)/.has-test build
	$(BIN)/python -m pytest -n 2 --ignore tests/cuda --ignore tests/packaging --ignore tests/libraries $(PYTEST_ARGS)

test-packaging: $(VENV)/.has-test build
	$(BIN)/python -m pytest -n 2 tests/packaging $(PYTEST_ARGS)

# The libraries get an environment of their own, which has no PyTorch.
test-libraries: $(VENV)/.has-test build $(LIBRARIES)/.has-libraries
	LIBRARIES_VENV=$(LIBRARIES) $(BIN)/python -m pytest tests/libraries $(PYTEST_ARGS)

$(LIBRARIES)/.has-libraries: tests/libraries/requirements.txt setup.cfg
	$(PYTHON) -m venv --clear $(LIBRARIES)
	$(LIBRARIES)/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	$(LIBRARIES)/bin/gradsmith run -m pip install --quiet --disable-pip-version-check -r $<
	@touch $@

# On the card if there is one, and otherwise on a stand-in for its driver.
test-cuda: $(VENV)/.has-test build
	$(BIN)/python tests/cuda/with_device.py $(BIN)/python -m pytest -n 2 tests/cuda tests/autograd/test_everyday_autograd.py $(PYTEST_ARGS)

# `make test` uses the widest instruction set that the machine has. This runs the op tests on each narrower one,
# and holds PyTorch to it as well, so that no test comes to depend on which kernel the reference picks.
REFERENCE_baseline := ATEN_CPU_CAPABILITY=default ONEDNN_MAX_CPU_ISA=SSE41 MKL_ENABLE_INSTRUCTIONS=SSE4_2
REFERENCE_avx2 := ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2
test-isas: $(VENV)/.has-test build
	widest=$$($(BIN)/python -c 'import gradsmith; print(gradsmith._C.instruction_set())') && \
	for isa in baseline avx2; do \
		[ $$isa != $$widest ] || break; \
		[ $$isa = avx2 ] && reference='$(REFERENCE_avx2)' || reference='$(REFERENCE_baseline)'; \
		env $$reference GRADSMITH_ISA=$$isa $(BIN)/python -m pytest -n 2 -m "not layouts_only" tests/ops tests/compiling/test_random_steps.py tests/compiling/test_fusion.py $(PYTEST_ARGS) || exit; \
	done

# The same tests with every launch deferred, however small.
test-deferred: $(VENV)/.has-test build
	GRADSMITH_COMPILE=all $(BIN)/python -m pytest -n 2 -m "not layouts_only" tests/ops tests/autograd tests/nn tests/optim $(PYTEST_ARGS)

compile-cuda: $(VENV)/.has-nvidia build
	$(BIN)/python tests/cuda/against_nvidia.py
	$(BIN)/python tests/cuda/compile_all.py

# For a GPU machine with no network, whose Python is KIT_PYTHON.
cuda-kit: build
	$(BIN)/python tests/cuda/make_kit.py build/cuda-kit --python $(KIT_PYTHON)

# It leaves out the tests that build libraries of their own, and the examples, which only repeat the rest at length.
sanitize: $(VENV)/.has-test build
	$(BIN)/python tests/hardening/with_sanitizers.py $(BIN)/python -m pytest -n 2 -m "not own_allocator and not layouts_only" $(addprefix --ignore tests/,$(UNSANITIZED)) $(PYTEST_ARGS)

fuzz: $(VENV)/.has-test build
	for fuzzer in op_files checkpoints ops; do \
		$(BIN)/python tests/hardening/fuzz.py $$fuzzer --seconds $(FUZZ_SECONDS) --seed $(FUZZ_SEED) || exit; \
	done

bench: $(VENV)/.has-test $(VENV)/.has-bench build
	$(BIN)/python benchmarks/speed.py --chart docs/speed.svg
	$(BIN)/python benchmarks/every_op.py
	$(BIN)/python benchmarks/fused.py
	$(BIN)/python benchmarks/indexed.py
	$(BIN)/python benchmarks/compiled.py
	$(BIN)/python benchmarks/transforms.py
	$(BIN)/python benchmarks/libraries.py
	$(BIN)/python benchmarks/graph_memory.py
	$(BIN)/python benchmarks/training_memory.py
	$(BIN)/python benchmarks/ranks.py
	$(BIN)/python benchmarks/build_cost.py

docs: $(VENV)/.has-test build
	$(BIN)/gradsmith ops --markdown > build/ops.md && mv build/ops.md docs/ops.md
	$(BIN)/python docs/compatibility.py

# mypy and import-linter find a package by its folder's name, so they are shown the installed layout, made of links.
lint: $(VENV)/.has-lint build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/clang-format --dry-run -Werror $(C_FILES)
	@rm -rf $(TYPECHECK) && mkdir -p $(TYPECHECK)/gradsmith
	@cd $(TYPECHECK)/gradsmith && ln -s ../../../runtime/* ../../../compiler ../../../templates .
	$(BIN)/python tests/check_core_layers.py
	PYTHONPATH=$(TYPECHECK) $(BIN)/lint-imports --no-cache --no-logo
	MYPYPATH=$(TYPECHECK) $(BIN)/mypy --strict -p gradsmith

format: $(VENV)/.has-lint
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(C_FILES)

build: $(VENV)/.has-examples
	$(BIN)/python -m compiler build

# The stamps go too, because only an install brings OpenBLAS back.
clean:
	rm -rf build dist *.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache $(VENV)/.has-*
	rm -rf runtime/_native.abi3.so runtime/_ops.pyi runtime/_libs
	find benchmarks compiler examples runtime templates tests -name __pycache__ -prune -exec rm -rf {} +

$(BIN)/pip:
	@$(PYTHON) -I runtime/_supported_python.py || { echo "Name another with PYTHON=..." >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

# One stamp for each extra. Every install includes the examples' extra, which the tests and benchmarks use too.
$(VENV)/.has-%: setup.cfg setup.py pyproject.toml | $(BIN)/pip
	@echo "Installing gradsmith with its '$*' extra into $(VENV). This can take two or three minutes."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[examples,$*]'
	@touch $(VENV)/.has-examples $@
