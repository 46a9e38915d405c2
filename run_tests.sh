#!/usr/bin/env bash
# Sets up .venv if need be and runs the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
[ -x .venv/bin/python ] || python3 -m venv .venv
# uv installs in seconds what takes pip minutes.
[ -x .venv/bin/uv ] || .venv/bin/python -m pip install --quiet uv
.venv/bin/uv pip install --quiet --python .venv -r requirements.txt
# One thread for each worker's linear algebra, since the workers already fill the cores.
# Files keep their order, or the slow ones with few tests would come last and leave a core idle.
OPENBLAS_NUM_THREADS=1 .venv/bin/python -m pytest --numprocesses=auto --dist=loadfile \
  --no-loadscope-reorder "$@"
