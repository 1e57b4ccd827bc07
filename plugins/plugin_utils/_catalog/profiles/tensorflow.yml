---
description: The newest TensorFlow that suits the host's GPUs and driver, or its CPU build
extends: base
tensorflow: auto
