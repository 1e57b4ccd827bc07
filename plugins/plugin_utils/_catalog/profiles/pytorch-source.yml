---
description: The newest PyTorch that suits the host, compiled once for the fleet
pytorch: auto
build: source
