---
description: conda and a NumPy, pandas and scikit-learn environment, with no root and no system change
python: auto
packages: [numpy, pandas, scikit-learn, scipy]
