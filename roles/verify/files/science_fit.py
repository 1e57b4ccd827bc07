"""Fit a known line with each of the named libraries. Runs on Python 2.7 too."""

import json
import sys

import numpy

x = numpy.linspace(0, 1, 200)
y = 3 * x + 2
slopes = {"numpy": (numpy, numpy.polyfit(x, y, 1)[0])}

if "scipy" in sys.argv:
    import scipy.linalg

    slopes["scipy"] = (scipy, scipy.linalg.lstsq(numpy.vander(x, 2), y)[0][0])
if "pandas" in sys.argv:
    import pandas

    frame = pandas.DataFrame({"x": x, "y": y})
    slopes["pandas"] = (pandas, frame.x.cov(frame.y) / frame.x.var())
if "scikit-learn" in sys.argv:
    import sklearn.linear_model

    slopes["scikit-learn"] = (sklearn, sklearn.linear_model.LinearRegression().fit(x[:, None], y).coef_[0])

for name, (_library, slope) in slopes.items():
    if not abs(slope - 3) < 1e-6:
        sys.exit(name + " fitted the slope " + str(slope) + ", not 3")

versions = {name: library.__version__ for name, (library, _slope) in slopes.items()}
fitted = ", ".join(name + " " + versions[name] for name in sorted(versions))
python = sys.version.split()[0]
print(json.dumps({"summary": fitted + " fitted a line on Python " + python, "versions": versions, "python": python}))
