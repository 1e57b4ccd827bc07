---
description: The newest TensorFlow that suits the host, compiled once for the fleet
tensorflow: auto
build: source
