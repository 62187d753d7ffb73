"""Where the bundled profiles, corpora and organism lie. The harness uses their files, and none of their code."""

from importlib import resources
from pathlib import Path

BUNDLED = Path(str(resources.files("preaction_fixtures")))
