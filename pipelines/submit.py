"""The `psirag` command for spark-submit, on the Spark engine:

spark-submit --master MASTER pipelines/submit.py index --config pipelines/example.toml
"""

import os

from psirag_ops.cli import main

if __name__ == "__main__":
    os.environ["PSIRAG_ENGINE"] = "spark"
    main()
