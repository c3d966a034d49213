# make demo | test | install | lint | docs | lock | bench | check-backbones | study STUDY=studies/FILE.toml DATA=... | one paper's name, with DATA=...

VENV := .venv
CXRTOOL := $(VENV)/bin/cxrtool
LOCK := requirements.lock
PIP := $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check
INSTALL := $(PIP) --constraint $(LOCK) --no-build-isolation
PAPERS := muralidharan george monday le hasan compare
STUDY ?= studies/compare.toml

# The shell reads these from its environment, so that spaces and quotes in a path stay part of it.
export DATA LABELS DATASET STUDY
SWEEP_DATA = $(if $(DATA),--data "$$DATA") $(if $(LABELS),--labels "$$LABELS") $(if $(DATASET),--dataset "$$DATASET")

.PHONY: always install lock demo test lint docs bench check-backbones study papers $(PAPERS)

install: $(VENV)/.installed

# Checked every time, and rewritten only when the environment is missing or of another Python.
$(VENV)/pyvenv.cfg: always
	@scripts/make-venv

$(VENV)/.installed: $(VENV)/pyvenv.cfg setup.cfg pyproject.toml $(LOCK)
	$(INSTALL) setuptools
	$(INSTALL) --editable .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(INSTALL) --editable ".[dev,jax,slurm]"
	touch $@

# Moves every library to the latest release that setup.cfg allows. Run make lint test before committing the result.
lock: $(VENV)/pyvenv.cfg
	$(PIP) --upgrade uv
	$(VENV)/bin/uv pip compile setup.cfg --extra dev --extra jax --extra slurm --python $(VENV)/bin/python \
		--universal --upgrade --quiet --no-annotate --custom-compile-command "make lock" --output-file $(LOCK)

DEMO := $(CXRTOOL) --workspace work/demo
demo: install
	$(CXRTOOL) demo work/phantoms
	$(DEMO) ingest work/phantoms
	$(DEMO) decompose --method ewt
	$(DEMO) train --model multiscale --modes 1,2 --folds 3 --epochs 10
	$(DEMO) train --model multiscale --modes 6,7 --folds 3 --epochs 10
	$(DEMO) report

test: $(VENV)/.developing
	$(VENV)/bin/python -m pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.developing
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

docs: install
	$(VENV)/bin/python -m scripts.reference

# PyTorch is only a peer and an oracle, so it has an environment of its own.
$(VENV)/peers/.installed: $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m venv $(VENV)/peers
	$(VENV)/peers/bin/python -m pip install --quiet --disable-pip-version-check timm transformers
	touch $@

bench: $(VENV)/.developing $(VENV)/peers/.installed
	$(VENV)/bin/python -m benchmarks.peers $(ARGS)

check-backbones: $(VENV)/.developing $(VENV)/peers/.installed
	$(VENV)/bin/python -m benchmarks.backbones $(ARGS)

# cxrtool knows what is done and locks what is under way, so these are safe under make -j and cost nothing twice.
study: install
	$(CXRTOOL) sweep "$$STUDY" $(SWEEP_DATA) $(ARGS)

papers: $(PAPERS)

$(PAPERS): install
	$(CXRTOOL) sweep studies/$@.toml $(SWEEP_DATA) $(ARGS)
