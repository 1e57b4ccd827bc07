"""Training data for checks."""

import random


def write_svmlight(path, row_count=2000, feature_count=50):
    """Write a sparse data set with the labels -1 and 1, which is almost linearly separable."""
    generator = random.Random(0)
    weights = [generator.gauss(0, 1) for _ in range(feature_count)]
    with path.open("w") as stream:
        for _ in range(row_count):
            row = {column: generator.random() for column in sorted(generator.sample(range(feature_count), 10))}
            score = sum(weights[column] * value for column, value in row.items()) + generator.gauss(0, 0.5)
            print(1 if score > 0 else -1, *(f"{column + 1}:{value:.3f}" for column, value in row.items()), file=stream)
    return path
