---
description: The newest PyTorch that suits the host's GPUs and driver, or its CPU build
extends: base
pytorch: auto
