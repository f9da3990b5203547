PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check
UV := $(INSTALL) uv && $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python
profile ?= quick

IS_RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
IDENTITY := -c 'import sys; print(sys.base_prefix, sys.version)'

# Make the environment again if its Python is too old, or if PYTHON= names another.
ifneq ($(shell $(BIN)/python $(IS_RECENT) 2>/dev/null && echo yes),yes)
.PHONY: $(VENV)/.base
else ifneq ($(origin PYTHON),file)
ifneq ($(shell $(PYTHON) $(IDENTITY)),$(shell $(BIN)/python $(IDENTITY)))
.PHONY: $(VENV)/.base
endif
endif

.PHONY: reproduce test test-slow lab reference pages bench

reproduce: $(VENV)/.tasks
	$(BIN)/caseeval notebooks -p profile $(profile)

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

test-slow: $(VENV)/.slow
	$(BIN)/pytest -m slow

lab: $(VENV)/.lab
	$(BIN)/caseeval lab $(options)

# Rebuilds the committed example from the built-in data.
reference: $(VENV)/.tasks
	rm -rf reports/reference figures/reference
	$(BIN)/caseeval notebooks --into reference

# Writes its pages again, as in a fresh clone. No model is run.
pages: $(VENV)/.tasks
	$(BIN)/caseeval runs --into reference

bench: $(VENV)/.bench
	for name in preprocessor graders judges inference intervals variation holding stopping leaderboard runner report local tasks sweep release; do $(BIN)/python benchmarks/$$name.py || exit; done

# On Linux the default PyTorch brings gigabytes of CUDA. Without a GPU, take the CPU build: from pip if it
# offers one, or else through uv, which knows where PyTorch publishes it.
$(VENV)/.base:
	@$(PYTHON) $(IS_RECENT) || { \
		echo "caseeval needs Python 3.11 or later, and $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)."; \
		echo "Name another, as in: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; } >&2
	$(PYTHON) -m venv $(if $(wildcard $(VENV)/pyvenv.cfg),--clear) $(VENV)
	@if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
		echo "Installing PyTorch for the CPU"; \
		$(INSTALL) torch==2.13.0+cpu 2>/dev/null \
		|| { $(UV) --torch-backend cpu torch; } \
		|| echo "No CPU build of PyTorch was found, so the default build will be installed."; \
	fi
	touch $@

# uv is minutes quicker, but only pip knows a mirror that is set in its configuration.
$(VENV)/.tasks $(VENV)/.dev $(VENV)/.slow $(VENV)/.lab $(VENV)/.bench: $(VENV)/.%: $(VENV)/.base pyproject.toml
	@echo "Installing caseeval and its $* extra"
	$(UV) -e ".[local,$*]" || $(INSTALL) -e ".[local,$*]"
	touch $@
