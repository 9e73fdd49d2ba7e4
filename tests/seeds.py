import os

# Every further seed adds minutes.
SEEDS = range(*map(int, os.environ.get("DETL_TEST_SEEDS", "1").split("-")))
