import os

# Every further seed adds minutes.
SEEDS = range(int(os.environ.get("DETL_TEST_SEEDS", 1)))
