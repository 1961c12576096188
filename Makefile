PYTHON ?= python3
OUT ?= runs/$(shell date +%Y-%m-%d-%H%M%S)
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q
PARALLEL := $(PYTEST) -n 2 --dist worksteal
# Processes that compile side by side take in each other's copies of every kernel, which can take far longer.
COMPILE := $(BIN)/spider-gym eval search --games 1 > /dev/null
OLD_GYMNASIUM := $(CURDIR)/.venv/old-gymnasium
LIBRARIES := jax rllib trl tianshou torchrl
TRACKS := track-standard track-hard track-generalisation track-sparse

.PHONY: train test old-gymnasium quick lint libraries $(LIBRARIES) soak oldest docs results reliability
.PHONY: install-check install-base install-wheel search-weights policies tuning $(TRACKS) simulation
.PHONY: language-model single-runs speed

# For example: make train OUT=runs/two ARGS="--env SpiderTwoSuit-v0"
train: .venv/train
	$(BIN)/spider-gym train --out "$(OUT)" $(ARGS)

# All tests run once, with the index checks that Numba leaves out. The second run has the envs as users compile
# them, under the oldest Gymnasium that we support.
test: .venv/dev
	NUMBA_BOUNDSCHECK=1 $(COMPILE)
	NUMBA_BOUNDSCHECK=1 $(PARALLEL)
	$(MAKE) -j 2 old-gymnasium lint docs $(LIBRARIES)

old-gymnasium: .venv/dev .venv/old-gymnasium
	PYTHONPATH="$(OLD_GYMNASIUM)" $(PYTEST) -m "not slow" tests/env tests/agents/test_sb3_env.py \
		-W error::pytest.PytestUnraisableExceptionWarning

quick: .venv/dev
	$(COMPILE)
	$(PARALLEL) -m "not slow"

lint: .venv/dev .venv/jax
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	PYTHONPATH="$(CURDIR)/.venv/jax" $(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/docs
	$(BIN)/mkdocs build

libraries: .venv/dev
	$(MAKE) -j 2 $(LIBRARIES)

rllib: .venv/old-gymnasium
rllib: AHEAD := $(OLD_GYMNASIUM):
jax: ALSO := tests/test_public.py "tests/test_docs.py::test_a_pages_examples_run_in_order[docs/jax.md]"
$(LIBRARIES): %: .venv/dev .venv/%
	SPIDER_GYM_LIBRARIES=1 PYTHONPATH="$(AHEAD)$(CURDIR)/.venv/$@" $(PYTEST) tests/libraries/test_$@*.py $(ALSO)

soak: .venv/dev .venv/jax
	NUMBA_BOUNDSCHECK=1 $(BIN)/python tests/env/soak.py 100000000
	PYTHONPATH="$(CURDIR)/.venv/jax:tests/env" $(BIN)/python tests/libraries/jax_lockstep.py 10000000

oldest:
	PYTHON=$(PYTHON) .ci/oldest

install-check: install-base install-wheel

install-base:
	PYTHON=$(PYTHON) .ci/install-base

install-wheel: .venv/dev
	PYTHON=$(PYTHON) .ci/install-wheel

# These write their sections of docs/results.md.
results: .venv/dev
	$(BIN)/python benchmarks/leaderboard.py
	$(BIN)/python benchmarks/scoreboard.py

single-runs: .venv/train
	PYTHONPATH="$(CURDIR)" $(BIN)/python benchmarks/single_runs.py

speed: .venv/dev .venv/jax .venv/peers
	PYTHONPATH="$(CURDIR)/.venv/jax:$(CURDIR)/.venv/peers" $(BIN)/python benchmarks/speed.py

reliability: .venv/train
	$(BIN)/python benchmarks/reliability.py

tuning: .venv/dev
	$(BIN)/python benchmarks/tuning.py

# Each trains what runs/tracks/ lacks, and replaces the published runs of its track.
$(TRACKS): track-%: .venv/dev
	$(BIN)/spider-gym benchmark --track $* --out runs/tracks/$* $(ARGS)
	cp runs/tracks/$*/results.zip agents/spider_agents/benchmarking/published/$*.zip
	$(MAKE) results

simulation: .venv/dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/python benchmarks/simulation.py

language-model: .venv/dev .venv/trl
	PYTHONPATH="$(CURDIR)/.venv/trl" $(BIN)/python benchmarks/language_model.py

# The recipes of what the package ships. They write to runs/, and replace nothing.
FIT := cd runs/search && ../../$(BIN)/spider-gym fit-search --resume --jobs 0
SLOWLY := --learning-rate 0.0005
CALIBRATE := --learning-rate 0
LIGHT := --env SpiderLight-v0
TWO := --env SpiderTwoSuit-v0
FOUR := --env SpiderFourSuit-v0
CLASSIC := --env SpiderClassic-v0
search-weights: .venv/train
	mkdir -p runs/search
	$(FIT) --out one.npz --undo-depth 0 --games 4000 --nodes 300
	$(FIT) --out two.npz $(TWO) --undo-depth 0 --init one.npz --games 3000 --nodes 300
	$(FIT) --out four.npz $(FOUR) --undo-depth 0 --init two.npz --games 6000 --nodes 400
	$(FIT) --out light-1.npz $(LIGHT) --init one.npz --games 15000 --nodes 500
	$(FIT) --out light.npz --init light-1.npz --games 2000 --nodes 4000 $(CALIBRATE)
	$(FIT) --out two-suit-1.npz $(TWO) --init two.npz --games 7000 --nodes 600 $(SLOWLY)
	$(FIT) --out two-suit.npz $(TWO) --init two-suit-1.npz --games 700 --nodes 15000 $(CALIBRATE)
	$(FIT) --out four-suit-1.npz $(FOUR) --init four.npz --games 3000 --nodes 600 $(SLOWLY)
	$(FIT) --out four-suit.npz $(FOUR) --init four-suit-1.npz --games 2000 --nodes 30000 $(CALIBRATE)
	$(FIT) --out classic-1.npz $(CLASSIC) --init four.npz --games 36000 --nodes 1000 $(SLOWLY)
	$(FIT) --out classic-2.npz $(CLASSIC) --init classic-1.npz --games 34000 --nodes 1000 --judge
	$(FIT) --out classic-3.npz $(CLASSIC) --init classic-2.npz --games 105000 --nodes 500 --learning-rate 0.0007 --seed 1
	$(FIT) --out classic-4.npz $(CLASSIC) --init classic-3.npz --games 60000 --nodes 1200 --learning-rate 0.0003 --seed 2
	$(FIT) --out classic.npz $(CLASSIC) --init classic-4.npz --games 250 --nodes 100000 $(CALIBRATE)

TRAIN := cd runs/policies && PYTHONPATH="$(CURDIR)" ../../$(BIN)/spider-gym train --resume --eval-games 0
# On a processor without bfloat16 instructions, pass BFLOAT16=false.
BFLOAT16 ?= true
DISTIL := --algo examples.expert_iteration:Distil --set ask=1 --set passes=2 --set batch_size=256
PRACTISE := --algo examples.expert_iteration:Practise --set rollout_steps=32 --set gamma=0.998 \
	--set final_learning_rate=0.00001 --set bfloat16=$(BFLOAT16)
FIRST := $(PRACTISE) --set batch_size=512 --set learning_rate=0.0004
LAST := $(PRACTISE) --set num_envs=1024 --set batch_size=2048 --set learning_rate=0.0002 --set gamma=0.9995
policies: .venv/train
	mkdir -p runs/policies
	$(TRAIN) --out classic-1 $(CLASSIC) --policy afterstate --set observation=cards --steps 1000000 $(DISTIL) --set nodes=300
	$(TRAIN) --out classic $(CLASSIC) --init classic-1 --steps 6000000 $(FIRST)
	$(TRAIN) --out four-suit-1 $(FOUR) --init classic --steps 400000 $(DISTIL)
	$(TRAIN) --out four-suit-2 $(FOUR) --init four-suit-1 --steps 6000000 $(FIRST)
	$(TRAIN) --out four-suit $(FOUR) --init four-suit-2 --steps 7000000 $(PRACTISE) --set learning_rate=0.0002
	$(TRAIN) --out two-suit $(TWO) --init four-suit --steps 4000000 $(LAST)
	$(TRAIN) --out light-1 $(TWO) --init four-suit-2 --steps 3000000 $(PRACTISE) --set learning_rate=0.0003
	$(TRAIN) --out light $(LIGHT) --init light-1 --steps 4000000 $(LAST)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/train .venv/docs .venv/dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -c constraints.txt -e ".[$(@F)]"
	touch $@ $(if $(filter %/dev,$@),.venv/docs .venv/train)

.venv/old-gymnasium: | $(BIN)/pip
	$(BIN)/pip install --no-deps --target $@ gymnasium==1.2.2

# What each library needs beyond .venv/dev, kept apart so that torch is not installed twice.
NEEDS_rllib := dm_tree lz4 ormsgpack pyarrow tensorboardX wrapt
NEEDS_tianshou := tianshou deepdiff ordered-set overrides pettingzoo sensai-utils
NEEDS_torchrl := torchrl tensordict hoptorch pyvers
NEEDS_trl := trl transformers accelerate datasets huggingface_hub tokenizers openai \
	anyio dill h11 httpcore2 httpx2 jiter kernels multiprocess pyarrow regex sniffio tomlkit truststore xxhash
NEEDS_peers := open_spiel pufferlib==2.0.2
NEEDS_jax := jax jaxlib optax ml_dtypes opt_einsum gymnax flax seaborn mctx chex toolz pgx svgwrite
$(LIBRARIES:%=.venv/%) .venv/peers: constraints.txt | $(BIN)/pip
	rm -rf $@
	$(BIN)/pip install --no-deps --no-compile -c constraints.txt --target $@ $(NEEDS_$(@F))
