---
description: IBM's Snap ML, verified against scikit-learn
python: auto
snapml: auto
driver: auto
